//! Only the lines that must change do.

use harness::files::assert_change;

#[test]
fn comments_quotes_and_order_stay() {
    assert_change(
        r#"
 # Bestellungen – nicht löschen 🛑
 kind: "MySQLv2"
 apiVersion: database.linode.upbound.io/v1alpha1
 spec:
     forProvider:
         updates:   # agreed with support
-            # Nights only.
-            hour_of_day: "22"  # UTC
+            # Nights only.
+          - hourOfDay: 22  # UTC
 
-            'day_of_week': sunday
+            'dayOfWeek': 7
             duration: 1
             frequency: 'weekly'
         label:   orders
"#,
    );
}

#[test]
fn a_new_list_is_indented_like_the_others() {
    assert_change(
        r"
 apiVersion: database.linode.upbound.io/v1alpha1
 kind: PostgreSQLv2
 spec:
   forProvider:
     allowList:
       - 192.0.2.1/32
     updates:
-      day_of_week: '1' # Monday
-      # Short.
-      duration: '1'
+      - dayOfWeek: 1 # Monday
+        # Short.
+        duration: 1
     label: a
",
    );
}

#[test]
fn a_removed_field_takes_only_its_own_lines() {
    assert_change(
        r"
 apiVersion: database.linode.upbound.io/v1alpha1
-kind: PostgreSQL # the main one
+kind: PostgreSQLv2 # the main one
 spec:
   forProvider:
-    encrypted: true
     # Security settings.
-    sslConnection: true # always
     allowList:
-    - 192.0.2.1 # office
+    - 192.0.2.1/32 # office
-    - 192.0.2.1
     - '198.51.100.0/24'
-    engineId: 'postgresql/13.2'
+    engineId: 'postgresql/13'
+    clusterSize: 3
     # Replication.
-    replicationCommitType: off
 status: {atProvider: {clusterSize: 3}}
 ---
 apiVersion: user.linode.upbound.io/v1alpha1
 kind: User
 spec:
   forProvider:
     globalGrants:
-    - addPlacementGroups: true
-      addImages: true
+    - addImages: true
-    placementGroupGrant:
-    - id: 1
-      permissions: read_only
     email:
-  initProvider:
-    placementGroupGrant:
+  initProvider: {}
",
    );
}

#[test]
fn flow_style_stays() {
    assert_change(
        r#"
-{apiVersion: domain.linode.upbound.io/v1alpha1, kind: Domain, spec: {forProvider: { group: a, type: master }}}
+{apiVersion: domain.linode.upbound.io/v1alpha1, kind: Domain, spec: {forProvider: { type: master }}}
 ---
 apiVersion: database.linode.upbound.io/v1alpha1
 kind: MySQLv2
 spec:
-  forProvider: {updates: {day_of_week: "7", duration: "1"}, label: a}
+  forProvider: {updates: [{dayOfWeek: 7, duration: 1}], label: a}
   initProvider: {
     label: a, # first
-    updates: {}, # none yet
   }
"#,
    );
}

#[test]
fn json_stays_json() {
    assert_change(
        r#"
 {
 	"apiVersion": "database.linode.upbound.io/v1alpha1",
-	"kind": "MySQL",
+	"kind": "MySQLv2",
 	"spec": {
 		"forProvider": {
 			"label": "ü",
-			"allowList": ["192.0.2.1"],
-			"encrypted": true
+			"allowList": ["192.0.2.1/32"],
+			"clusterSize": 3
 		},
 		"initProvider": {
-			"label": "a",
-			"replicationType": "none"
+			"label": "a"
 		}
 	},
 	"status": {"atProvider": {"clusterSize": 3}}
 }
"#,
    );
}

#[test]
fn anchors_aliases_and_merge_keys_stay() {
    assert_change(
        r"
 apiVersion: v1
 kind: List
 items:
 - apiVersion: &storage objectstorage.linode.upbound.io/v1alpha1
   kind: Bucket
   metadata: {labels: {cluster: &east us-east-1}}
   spec:
     forProvider: &defaults
-      cluster: &place de-fra-1
+      region: &place de-fra-2
       acl: private
 - apiVersion: *storage
   kind: Bucket
   spec:
     forProvider:
       <<: *defaults
       label: second
     initProvider: *defaults
 - apiVersion: *storage
   kind: Key
   spec:
     forProvider:
       bucketAccess:
-      - cluster: *place
-      - cluster: *east
+      - region: *place
+      - region: us-east
",
    );
}

#[test]
fn other_groups_fields_and_kinds_are_not_ours() {
    assert_change(
        r"
 apiVersion: mysql.example.org/v1alpha1
 kind: MySQL
 spec: {forProvider: {cluster: us-east-1, group: a, encrypted: true}}
 ---
 apiVersion: instance.linode.upbound.io/v1alpha1
 kind: Instance
 metadata:
   labels:
     group: web
     cluster: us-east-1
 spec:
   forProvider:
-    group: web
     placementGroup:
     - idSelector: {matchLabels: {group: web}}
",
    );
}
