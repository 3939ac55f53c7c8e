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

#[test]
fn a_crd_or_a_json_schema_uses_no_kind() {
    let properties = "properties:\n  spec:\n    properties:\n      forProvider:\n        properties:\n          cluster: {type: string}\n";
    let schema = format!(
        "type: object\ndescription: A Bucket of objectstorage.linode.upbound.io, or a MySQL of database.linode.upbound.io\n{properties}"
    );
    let crd = "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nspec:\n  group: database.linode.upbound.io\n  names: {kind: MySQL, plural: mysqls}\n";
    for text in [&schema, crd] {
        assert_eq!(found_in("a.yaml", text), [""; 0]);
    }
}

#[test]
fn code_is_told_from_literals_and_a_section_from_elsewhere_is_not_passed() {
    let python = "db = {\n  \"apiVersion\": \"database.linode.upbound.io/v1alpha1\",\n  \"kind\": \"MySQLv2\",\n  \"spec\": {\"forProvider\": {\"updates\": [{\"dayOfWeek\": day}]}},\n}\n";
    assert_eq!(found_in("a.py", python), [""; 0]);
    let kcl = "items = [{\n  apiVersion = \"objectstorage.linode.upbound.io/v1alpha1\"\n  kind = \"Bucket\"\n  spec.forProvider = _fields\n}]\n";
    assert_eq!(found_in("a.k", kcl), ["4 unchecked-value"]);
    let inline = BUCKET.replace("cluster: de-fra-1", "{% if a %}cluster: {{ a }}{% endif %}");
    assert_eq!(found_in("a.j2", &inline), ["7 storage-cluster"]);
}

#[test]
fn no_part_of_a_composition_is_left_behind() {
    let step = |fields: &str, rest: &str| {
        let base = format!(
            "{{apiVersion: database.linode.upbound.io/v1alpha1, kind: MySQLv2, spec: {{forProvider: {fields}}}}}"
        );
        composition(&format!(
            "apiVersion: pt.fn.crossplane.io/v1beta1\nkind: Resources\nresources:\n- name: db\n  base: {base}\n{rest}"
        ))
    };
    let by_hand =
        step("{}", "  patches: [{fromFieldPath: spec.safe, toFieldPath: spec.forProvider.encrypted}]\n");
    assert_eq!(found_in("a.yaml", &by_hand), ["13 always-encrypted"]);
    let reader = "  - step: read\n    input:\n      kind: GoTemplate\n      inline:\n        template: |\n          status:\n            hour: {{ $db.status.atProvider.updates.hour_of_day }}\n";
    refused(&(step("{updates: {hour_of_day: '3'}}", "") + reader))
        .says("Use status.atProvider.updates[0].hourOfDay");
}
