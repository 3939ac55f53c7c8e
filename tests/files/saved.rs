//! Files as people and their tools save them, and files past the limits.

use std::fs;

use harness::files::{BUCKET, Repo, documents, indented, new_bucket, pipe, rewritten};

const CONCERNS: &str = "# lke.linode.upbound.io\n";

#[test]
fn each_way_of_saving_gives_the_clean_files_result() {
    let ways: [fn(&str) -> String; 11] = [
        |text| format!("\u{feff}{text}"),
        |text| text.replace('\n', "\r\n"),
        |text| text.replace('\n', "\r"),
        |text| text.replace('\n', "  \n"),
        |text| text.trim_end().to_owned(),
        |text| format!("---\n---\n# nothing\n---\nnull\n---\n{text}---\n"),
        |text| format!("%YAML 1.1\n--- # first\n{text}...\n"),
        |text| format!("# 日本語 🪣\n{}", text.replace("name: logs", "name: logs # größer")),
        |text| format!("{}{text}", "# licence\n".repeat(200)),
        |text| indented(text, 3),
        |text| serde_json::to_string_pretty(&documents(text)[0]).unwrap(),
    ];
    for save in ways {
        assert_eq!(rewritten(&save(BUCKET), &[]), save(&new_bucket()));
        assert_eq!(documents(&pipe(&["convert"], &save(BUCKET)).exits(0).stdout), documents(&new_bucket()));
    }
}

#[test]
fn a_kubectl_export_takes_the_observed_region_and_keeps_its_bookkeeping() {
    let export = |spec: &str, status: &str| {
        format!(
            r#"apiVersion: v1
items:
- apiVersion: objectstorage.linode.upbound.io/v1alpha1
  kind: Bucket
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {{"spec":{{"forProvider":{{"cluster":"xx-new-1"}}}}}}
    creationTimestamp: "2025-01-01T00:00:00Z"
    managedFields:
    - fieldsV1:
        f:spec:
          .: {{}}
  spec:
    forProvider:
      {spec}
  status:
    atProvider:{status}
      region: xx-new
kind: List
metadata:
  resourceVersion: ""
"#
        )
    };
    let old = export("cluster: xx-new-1", "\n      cluster: xx-new-1");
    assert_eq!(rewritten(&old, &[]), export("region: xx-new", ""));
}

#[test]
fn what_cannot_be_read_names_its_line_and_cause() {
    let cases: [(&[u8], &str, &str); 8] = [
        (b"{\"kind\": \"a\"}\n{\"kind\": \"b\"}\n", "a.yaml:2", "several JSON objects"),
        ("kind:\u{a0}a\nspec: 1\n".as_bytes(), "a.yaml:2", "no-break space"),
        (b"```yaml\nkind: a\n```\n", "a.yaml:1", "Markdown fence"),
        (b"// note\n{\n  \"kind\": \"a\"\n}\n", "a.yaml:", "`//` comments"),
        (b"kind: Bucket\n# caf\xe9\n", "a.yaml:2:6", "not UTF-8"),
        (b"spec:\n\tlabel: a\n", "a.yaml:2", "tab"),
        (b"kind: a\nspec: 1\nkind: b\n", "a.yaml:3", "duplicate"),
        (b"kind: a\nspec: *missing\n", "a.yaml:2", "anchor"),
    ];
    let repo = Repo::with(&[]);
    for (bytes, place, cause) in cases {
        let bytes = [bytes, CONCERNS.as_bytes()].concat();
        fs::write(repo.path("a.yaml"), &bytes).unwrap();
        repo.run(&["convert", "--write", "."]).exits(2).says(place).says(cause);
        assert_eq!(fs::read(repo.path("a.yaml")).unwrap(), bytes);
    }
}

#[test]
fn a_misspelled_kind_is_not_passed_as_clean() {
    pipe(&["check"], &BUCKET.replace("Bucket", "bucket")).exits(1).says("Write `kind: Bucket`");
}

#[test]
fn input_past_a_limit_is_refused_with_that_limit() {
    let level = |n: usize| format!("l{n}: &l{n} [{}]\n", format!("*l{}, ", n - 1).repeat(9));
    let bomb = "l0: &l0 [x]\n".to_owned() + &(1..12).map(level).collect::<String>();
    let pipe = |arguments, text: &str| pipe(arguments, &format!("{CONCERNS}{text}"));
    pipe(&["check"], &bomb).exits(2).says("aliases expand past the limit of 100000 nodes");
    let wide = format!("a: &a {}\nb: [{}]\n", "x".repeat(100_000), "*a, ".repeat(1000));
    pipe(&["check"], &wide).exits(2).says("aliases expand past the limit of 64 MiB");
    pipe(&["check"], &format!("{}{}", "[".repeat(150), "]".repeat(150))).exits(2).says("limit of 100 levels");
    pipe(&["check"], &"#".repeat((16 << 20) + 1)).exits(2).says("larger than the limit of 16 MiB");
}

#[test]
fn a_stream_of_many_documents_converts() {
    let stream = |text: &str| format!("---\n{text}").repeat(1100);
    assert!(pipe(&["convert"], &stream(BUCKET)).exits(0).stdout == stream(&new_bucket()));
}

#[test]
fn utf16_is_read_and_written_back() {
    for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        let saved =
            |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(to_bytes).collect::<Vec<_>>();
        let repo = Repo::with(&[("kustomization.yaml", "resources: [a.yaml]\n")]);
        fs::write(repo.path("a.yaml"), saved(BUCKET)).unwrap();
        assert_eq!(repo.findings(), ["a.yaml:7:5 storage-cluster"]);
        repo.run(&["convert", "--write", "."]).exits(0);
        assert_eq!(fs::read(repo.path("a.yaml")).unwrap(), saved(&new_bucket()));
    }
}

#[test]
fn a_file_that_sops_has_signed_is_edited_only_outside_its_mac() {
    let signed = |setting: &str| format!("{BUCKET}    accessKey: ENC[a]\nsops: {{mac: 'ENC[b]'{setting}}}\n");
    harness::files::refused(&signed("")).says("error[signed-file]").says("`sops edit`");
    assert_eq!(pipe(&["convert"], &signed("")).exits(1).stdout, signed(""));
    assert!(rewritten(&signed(", mac_only_encrypted: true"), &[]).contains("region: de-fra-2"));
    let instance = signed(", mac_only_encrypted: true")
        .replace("objectstorage", "instance")
        .replace("Bucket", "Instance");
    harness::files::refused(&instance.replace("accessKey", "group")).says("error[signed-file]");
}

#[test]
fn empty_standard_input_is_no_all_clear() {
    for command in ["check", "convert"] {
        pipe(&[command], "\n").exits(2).says("<stdin>: error: it is empty");
    }
}
