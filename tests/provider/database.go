package main

import (
	"encoding/json"
	"maps"

	xpv1 "github.com/crossplane/crossplane-runtime/apis/common/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// fields are the settings of a database. Like provider-linode's structs, they fail to decode an `updates` of another
// shape, and are written as `{}` when empty. The other fields are open, so that a test can add one.
type fields[Window any] map[string]any

func (f *fields[Window]) UnmarshalJSON(data []byte) error {
	var typed struct{ Updates Window }
	if err := json.Unmarshal(data, &typed); err != nil {
		return err
	}
	return json.Unmarshal(data, (*map[string]any)(f))
}

func (f fields[Window]) MarshalJSON() ([]byte, error) {
	if f == nil {
		return []byte("{}"), nil
	}
	return json.Marshal(map[string]any(f))
}

// database is a managed resource of one of the four kinds.
type database[Engine, Window any] struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Spec              struct {
		xpv1.ResourceSpec `json:",inline"`
		ForProvider       fields[Window] `json:"forProvider"`
		InitProvider      fields[Window] `json:"initProvider"`
	} `json:"spec"`
	Status struct {
		xpv1.ResourceStatus `json:",inline"`
		AtProvider          fields[Window] `json:"atProvider"`
	} `json:"status"`
}

// anyDatabase is what the external client needs of a database, whatever its kind.
type anyDatabase interface {
	parameters() map[string]any
	snapshot() map[string]any
	setObservation(observed map[string]any)
}

func (d *database[E, W]) parameters() map[string]any {
	if d.Spec.ForProvider == nil {
		d.Spec.ForProvider = fields[W]{}
	}
	return d.Spec.ForProvider
}

func (d *database[E, W]) snapshot() map[string]any {
	return map[string]any{"forProvider": maps.Clone(d.Spec.ForProvider), "initProvider": maps.Clone(d.Spec.InitProvider)}
}

func (d *database[E, W]) setObservation(observed map[string]any) { d.Status.AtProvider = observed }

func (d *database[E, W]) DeepCopyObject() runtime.Object {
	copied := &database[E, W]{TypeMeta: d.TypeMeta, ObjectMeta: *d.ObjectMeta.DeepCopy()}
	d.Spec.ResourceSpec.DeepCopyInto(&copied.Spec.ResourceSpec)
	d.Status.ResourceStatus.DeepCopyInto(&copied.Status.ResourceStatus)
	copied.Spec.ForProvider = runtime.DeepCopyJSON(d.Spec.ForProvider)
	copied.Spec.InitProvider = runtime.DeepCopyJSON(d.Spec.InitProvider)
	copied.Status.AtProvider = runtime.DeepCopyJSON(d.Status.AtProvider)
	return copied
}

// The rest is resource.Managed.

func (d *database[E, W]) GetCondition(conditionType xpv1.ConditionType) xpv1.Condition {
	return d.Status.GetCondition(conditionType)
}

func (d *database[E, W]) SetConditions(conditions ...xpv1.Condition) {
	d.Status.SetConditions(conditions...)
}

func (d *database[E, W]) GetDeletionPolicy() xpv1.DeletionPolicy {
	return d.Spec.DeletionPolicy
}

func (d *database[E, W]) SetDeletionPolicy(value xpv1.DeletionPolicy) {
	d.Spec.DeletionPolicy = value
}

func (d *database[E, W]) GetManagementPolicies() xpv1.ManagementPolicies {
	return d.Spec.ManagementPolicies
}

func (d *database[E, W]) SetManagementPolicies(value xpv1.ManagementPolicies) {
	d.Spec.ManagementPolicies = value
}

func (d *database[E, W]) GetProviderConfigReference() *xpv1.Reference {
	return d.Spec.ProviderConfigReference
}

func (d *database[E, W]) SetProviderConfigReference(value *xpv1.Reference) {
	d.Spec.ProviderConfigReference = value
}

func (d *database[E, W]) GetPublishConnectionDetailsTo() *xpv1.PublishConnectionDetailsTo {
	return d.Spec.PublishConnectionDetailsTo
}

func (d *database[E, W]) SetPublishConnectionDetailsTo(value *xpv1.PublishConnectionDetailsTo) {
	d.Spec.PublishConnectionDetailsTo = value
}

func (d *database[E, W]) GetWriteConnectionSecretToReference() *xpv1.SecretReference {
	return d.Spec.WriteConnectionSecretToReference
}

func (d *database[E, W]) SetWriteConnectionSecretToReference(value *xpv1.SecretReference) {
	d.Spec.WriteConnectionSecretToReference = value
}
