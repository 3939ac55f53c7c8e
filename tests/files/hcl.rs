//! function-hcl.

use harness::files::{Repo, composition, documents, indented, refused, rewritten, split_diff};

const ARCHIVE: &str = r#"
 -- database.hcl --
 resource orders {
   body = {
     apiVersion = "database.linode.upbound.io/v1alpha1"
-    kind       = "MySQL" // the old one
+    kind       = "MySQLv2" // the old one
     metadata   = { name = "${req.composite.metadata.name}-größe" }
     spec = {
       forProvider = {
         # Security.
-        encrypted = params.encrypted
-        engineId  = "mysql/8.0.30"
+        engineId  = "mysql/8"
-        updates   = [{ dayOfWeek = "sunday", hourOfDay = params.hour, duration = 1, frequency = "weekly" }]
+        updates   = [{ dayOfWeek = 7, hourOfDay = params.hour, duration = 1, frequency = "weekly" }]
       }
     }
   }
 }
 
 -- others.hcl --
 resources buckets {
   for_each = ["a", "b"]
   template {
     body = {
       apiVersion : "objectstorage.linode.upbound.io/v1alpha1",
       kind : "Bucket",
       spec : { forProvider : {
-        cluster = "de-fra-1"
+        region  = "de-fra-2"
         label   = each.value
       } },
     }
   }
 }
 resource events {
   body = {
     apiVersion = "database.linode.upbound.io/v1alpha1"
     kind       = "PostgreSQLv2"
-    spec = { forProvider = { updates = {
-      day_of_week = "1" # Monday
-    } } }
+    spec = { forProvider = { updates = [{
+      dayOfWeek = 1 # Monday
+    }] } }
   }
   composite status {
     body = {
-      hour = try(self.resource.status.atProvider.updates["hour_of_day"], "")
+      hour = try(tostring(self.resource.status.atProvider.updates[0].hourOfDay), "")
-      url  = "https://${req.resource.address.status.atProvider.vpcNat11.address}/"
+      url  = "https://${req.resource.address.status.atProvider.vpcNat11[0].address}/"
       id   = self.resource.status.atProvider.id
       note = <<-EOT
         Größe:
-          ${req.resource["address"].status.atProvider.vpcNat11.vpc_id}
+          ${tostring(req.resource["address"].status.atProvider.vpcNat11[0].vpcId)}
       EOT
     }
   }
 }
 resource address {
   body = { apiVersion = "networking.linode.upbound.io/v1alpha1", kind = "IP" }
 }
 resource other {
   locals { place = self.resource.status.atProvider.cluster }
   body = { apiVersion = "example.org/v1", kind = "MySQL", spec = { forProvider = { cluster = "us-east-1" } } }
 }
"#;

fn with_hcl(archive: &str) -> String {
    composition(&format!(
        "apiVersion: hcl.fn.crossplane.io/v1beta1\nkind: HclInput\nhcl: |\n{}",
        indented(archive, 2)
    ))
}

/// One resource in main.hcl, whose `forProvider` is on line 5 and whose `rest` starts on line 7.
fn resource(group: &str, kind: &str, for_provider: &str, rest: &str) -> String {
    with_hcl(&format!(
        "-- main.hcl --\nresource it {{\n  body = {{\n    apiVersion = \"{group}.linode.upbound.io/v1alpha1\"
    kind = \"{kind}\"\n    spec = {{ forProvider = {for_provider} }}\n  }}\n  {rest}\n}}\n"
    ))
}

#[test]
fn bodies_and_reads_are_rewritten_with_their_formatting() {
    let (old, new) = split_diff(ARCHIVE);
    for line_end in ["\n", "\r\n"] {
        let [old, new] = [&old, &new].map(|archive| with_hcl(archive).replace('\n', line_end));
        assert_eq!(rewritten(&old, &[]), new);
    }
}

#[test]
fn the_input_may_be_a_bare_or_a_quoted_string() {
    let (old, new) = split_diff(ARCHIVE);
    let bare = |archive: &str| composition(archive).replace("input:\n", "input: |\n");
    assert_eq!(rewritten(&bare(&old), &[]), bare(&new));
    let json = |archive: &str| documents(&with_hcl(archive))[0].to_string();
    assert_eq!(rewritten(&json(&old), &[]), json(&new));
}

#[test]
fn a_source_file_is_rewritten_too() {
    let (old, new) = split_diff(ARCHIVE);
    let others = |archive: &str| archive.split_once("-- others.hcl --\n").unwrap().1.replace('\n', "\r\n");
    let repo = Repo::with(&[("others.hcl", &others(&old)), ("terragrunt.hcl", "not { ours")]);
    repo.run(&["convert", "--write", "."]).exits(0);
    assert_eq!(repo.read("others.hcl"), others(&new));
}

#[test]
fn a_read_whose_value_changed_gives_the_old_form() {
    let read = |path: &str| format!("locals {{ a = self.resource.status.atProvider.{path} }}");
    let day = rewritten(&resource("database", "MySQL", "{}", &read("updates[0].dayOfWeek")), &[]);
    assert!(
        day.contains(
            r#""7" = "sunday"}, tostring(self.resource.status.atProvider.updates[0].dayOfWeek), "")"#
        ),
        "{day}"
    );
    let place = rewritten(&resource("objectstorage", "Bucket", "{}", &read("cluster")), &[]);
    assert!(place.contains(r#""de-fra-2" = "de-fra-1""#) && !place.contains("us-lax"), "{place}");
    assert!(
        place.contains("}, self.resource.status.atProvider.region, self.resource.status.atProvider.region)"),
        "{place}"
    );
}

#[test]
fn an_object_inside_an_expression_inside_an_object_converts() {
    let inner = r#"{ group = "a", b = c ? { apiVersion = "database.linode.upbound.io/v1alpha1", kind = "MySQL" } : null }"#;
    let old = resource("domain", "Domain", inner, "");
    assert_eq!(rewritten(&old, &[]), old.replace(r#"group = "a", "#, "").replace("MySQL", "MySQLv2"));
}

#[test]
fn a_computed_value_is_reported_by_inner_file_and_line() {
    let run = refused(&resource("objectstorage", "Bucket", "{ cluster = params.cluster }", ""));
    run.says("file.yaml:16:38: error[storage-cluster]")
        .says("main.hcl:5: ")
        .says("computed by params.cluster");
    refused(&resource("objectstorage", "Bucket", "params.all", ""))
        .says("main.hcl:5: spec.forProvider is used whole");

    let engine = resource("database", "MySQL", "{ engineId = params.engine }", "");
    refused(&engine).says("such as mysql/8").says("--accept unchecked-value");
    assert_eq!(rewritten(&engine, &["--accept", "unchecked-value"]), engine.replace("MySQL", "MySQLv2"));
}

#[test]
fn what_cannot_be_followed_is_reported() {
    let url = "locals { url = self.resource.status.atProvider.dashboardUrl }";
    refused(&resource("lke", "Cluster", "{}", url))
        .says("main.hcl:7: status.atProvider.dashboardUrl was removed");
    let through_local = "locals {\n  seen = self.resource.status.atProvider\n  url = seen.dashboardUrl\n}";
    refused(&resource("lke", "Cluster", "{}", through_local))
        .says("main.hcl:8: status.atProvider is used whole");
    let harmless = resource("lke", "Cluster", "{}", &through_local.replace("dashboardUrl", "id"));
    assert_eq!(rewritten(&harmless, &[]), harmless);

    let merged = resource("domain", "Domain", "{}", "")
        .replace("body = {", "body = merge(base, {")
        .replace("\n          }\n", "\n          })\n");
    refused(&merged).says("merged with others");
    refused(&resource("lke", "Cluster", "{}", "a = = 1")).says("main.hcl:7: This HCL cannot be parsed");
}
