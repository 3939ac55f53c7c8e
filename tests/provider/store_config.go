package main

import (
	xpv1 "github.com/crossplane/crossplane-runtime/apis/common/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var storeConfigKind = schema.GroupVersionKind{Group: "linode.upbound.io", Version: "v1alpha1", Kind: "StoreConfig"}

// storeConfig says where `publishConnectionDetailsTo` writes. Its CRD is needed only once an object has that field.
type storeConfig struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Spec              xpv1.SecretStoreConfig `json:"spec"`
}

func (s *storeConfig) GetStoreConfig() xpv1.SecretStoreConfig { return s.Spec }

func (s *storeConfig) DeepCopyObject() runtime.Object {
	return &storeConfig{TypeMeta: s.TypeMeta, ObjectMeta: *s.ObjectMeta.DeepCopy(), Spec: *s.Spec.DeepCopy()}
}
