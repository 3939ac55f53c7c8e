//! Old names in texts that nothing else understands.

use harness::files::{BUCKET, composition, found_in, indented, pipe, refused};

#[test]
fn a_reference_to_a_replaced_kind_is_found_until_the_successor_is_named_too() {
    let places = [
        (
            "a.yaml",
            "match:\n- apiGroups: [database.linode.upbound.io]\n  resources: [@]\n",
            "mysqls",
            "mysqls, mysqlv2s",
            3,
        ),
        ("a.yaml", "allow:\n- group: database.linode.upbound.io\n  kind: @\n", "MySQL", "MySQLv2", 3),
        ("a.yaml", "data:\n  health.database.linode.upbound.io_@: ok\n", "MySQL", "MySQLv2", 2),
        ("a.yaml", "kinds: [database.linode.upbound.io/v1alpha1/@]\n", "MySQL", "MySQLv2", 1),
        (
            "a.rego",
            "deny {\n  input.group == \"database.linode.upbound.io\"\n  input.kind == \"@\"\n}\n",
            "MySQL",
            "MySQLv2",
            3,
        ),
        ("Makefile", "wait:\n\tkubectl wait @.database.linode.upbound.io/a\n", "mysqls", "mysqlv2s", 2),
        ("a.py", "db = make('@', 'database.linode.upbound.io/v1alpha1')\n", "MySQL", "MySQLv2", 1),
    ];
    for (name, text, old, new, line) in places {
        assert_eq!(found_in(name, &text.replace('@', old)), [format!("{line} mysql-replaced")], "{text}");
        assert_eq!(found_in(name, &text.replace('@', new)), [""; 0], "{text}");
        assert_eq!(
            found_in(name, &text.replace('@', old).replace("linode.upbound", "example")),
            [""; 0],
            "{text}"
        );
    }
}

#[test]
fn a_removed_field_is_found_in_any_language() {
    let group = "objectstorage.linode.upbound.io/v1alpha1";
    let texts = [
        (
            "a.jsonnet",
            format!(
                "{{\n  apiVersion: '{group}', kind: 'Bucket',\n  spec: {{ forProvider: {{ cluster: 'de-fra-1' }} }},\n}}\n"
            ),
        ),
        (
            "a.ts",
            format!("const b = new Thing('{group}', 'Bucket');\n\nb.spec.forProvider.cluster = place;\n"),
        ),
        (
            "a.yaml.j2",
            format!("apiVersion: {group}\nkind: Bucket\nspec: {{forProvider: {{cluster: de-fra-1}}}}\n"),
        ),
    ];
    for (name, text) in texts {
        assert_eq!(found_in(name, &text), ["3 storage-cluster"], "{name}");
    }
}

#[test]
fn templates_hide_nothing_behind_a_helper_a_block_or_a_variable() {
    let helper = BUCKET.replace("objectstorage.linode.upbound.io/v1alpha1", "{{ include \"api\" . }}");
    assert_eq!(found_in("a.yaml", &helper), ["7 storage-cluster"]);
    let jinja = format!("{BUCKET}    {{% if open %}}\n    acl: public-read\n    {{% endif %}}\n");
    assert_eq!(found_in("a.yaml", &jinja), ["7 storage-cluster"]);
    let code = "{{ $seen := $k8s.status.atProvider }}\napiVersion: lke.linode.upbound.io/v1alpha1\nkind: Cluster\n---\nlink: {{ $seen.dashboardUrl }}\n";
    refused(&composition(&format!("code: |\n{}", indented(code, 2))))
        .says("file.yaml:13:")
        .says("dashboard-url");
}

#[test]
fn a_schema_that_only_declares_the_kind_is_clean() {
    let schema = "schema Key:\n    apiVersion: \"objectstorage.linode.upbound.io/v1alpha1\"\n    kind: \"Key\" = \"Key\"\n    spec: KeySpec\n";
    assert_eq!(found_in("key.k", schema), [""; 0]);
}

#[test]
fn a_kind_that_the_new_provider_lacks_is_found() {
    let mongo = "apiVersion: database.linode.upbound.io/v1alpha1\nkind: MongoDB\nspec: {}\n";
    pipe(&["check"], mongo).exits(1).says("The new provider has no kind MongoDB");
    assert_eq!(found_in("a.tpl", mongo), ["2 unknown-kind"]);
    pipe(&["check"], &mongo.replace("MongoDB", "AccessControls")).exits(0);
}
