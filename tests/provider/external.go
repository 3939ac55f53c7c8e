package main

import (
	"context"
	"errors"
	"maps"
	"sync"

	xpv1 "github.com/crossplane/crossplane-runtime/apis/common/v1"
	"github.com/crossplane/crossplane-runtime/pkg/meta"
	"github.com/crossplane/crossplane-runtime/pkg/reconciler/managed"
	"github.com/crossplane/crossplane-runtime/pkg/resource"
)

// external takes the place of upjet and Terraform: it passes each operation on to the harness's cloud.
type external struct {
	cloud harness
	kind  string
	// spec is the request as it was on connecting. upjet plans with that, whatever is late-initialized afterwards.
	spec map[string]any
}

// answer is the database as it is after an operation. Observed is nil if there is none.
type answer struct {
	Observed map[string]any `json:"observed"`
	UpToDate bool           `json:"upToDate"`
	// LateInitialized are the observed values that go into a spec which lacks them.
	LateInitialized map[string]any `json:"lateInitialized"`
	Error           string         `json:"error"`
	LosesID         bool           `json:"losesId"`
}

// unrecordedIDs holds, by UID, the IDs that a create could not record. As in upjet, a restart forgets them.
var unrecordedIDs sync.Map

func (e external) call(ctx context.Context, operation string, mg resource.Managed) (answer, error) {
	request := map[string]any{
		"kind": e.kind, "id": meta.GetExternalName(mg), "providerConfig": "default",
		"forProvider": e.spec["forProvider"], "initProvider": e.spec["initProvider"],
	}
	if id, found := unrecordedIDs.Load(mg.GetUID()); found {
		request["id"] = id
	}
	if config := mg.GetProviderConfigReference(); config != nil {
		request["providerConfig"] = config.Name
	}
	var reply answer
	err := e.cloud.call(ctx, operation, request, &reply)
	if err == nil && reply.Error != "" {
		err = errors.New(reply.Error)
	}
	return reply, err
}

// connectionDetails has nothing for a suspended database, whose Secret stays as it was.
func connectionDetails(mg resource.Managed, reply answer) managed.ConnectionDetails {
	if reply.Observed["status"] == "suspended" {
		return nil
	}
	return managed.ConnectionDetails{
		"attribute.root_username": []byte("akmadmin"),
		"attribute.root_password": []byte("password-of-" + meta.GetExternalName(mg)),
		"attribute.ca_cert":       []byte("certificate"),
	}
}

func (e external) Observe(ctx context.Context, mg resource.Managed) (managed.ExternalObservation, error) {
	reply, err := e.call(ctx, "observe", mg)
	if err != nil || reply.Observed == nil {
		return managed.ExternalObservation{}, err
	}
	mg.(anyDatabase).setObservation(reply.Observed)
	mg.SetConditions(xpv1.Available())
	return managed.ExternalObservation{
		ResourceExists:          true,
		ResourceUpToDate:        reply.UpToDate,
		ResourceLateInitialized: lateInitialize(mg, reply.LateInitialized),
		ConnectionDetails:       connectionDetails(mg, reply),
	}, nil
}

func lateInitialize(mg resource.Managed, values map[string]any) bool {
	policies := managed.NewManagementPoliciesResolver(true, mg.GetManagementPolicies(), mg.GetDeletionPolicy())
	if !policies.ShouldLateInitialize() {
		return false
	}
	maps.Copy(mg.(anyDatabase).parameters(), values)
	return len(values) > 0
}

func (e external) Create(ctx context.Context, mg resource.Managed) (managed.ExternalCreation, error) {
	reply, err := e.call(ctx, "create", mg)
	if err != nil {
		return managed.ExternalCreation{}, err
	}
	if reply.LosesID {
		unrecordedIDs.Store(mg.GetUID(), reply.Observed["id"])
		return managed.ExternalCreation{}, nil
	}
	meta.SetExternalName(mg, reply.Observed["id"].(string))
	return managed.ExternalCreation{ConnectionDetails: connectionDetails(mg, reply)}, nil
}

func (e external) Update(ctx context.Context, mg resource.Managed) (managed.ExternalUpdate, error) {
	reply, err := e.call(ctx, "update", mg)
	if err != nil {
		return managed.ExternalUpdate{}, err
	}
	mg.(anyDatabase).setObservation(reply.Observed)
	return managed.ExternalUpdate{ConnectionDetails: connectionDetails(mg, reply)}, nil
}

func (e external) Delete(ctx context.Context, mg resource.Managed) (managed.ExternalDelete, error) {
	_, err := e.call(ctx, "delete", mg)
	return managed.ExternalDelete{}, err
}

func (external) Disconnect(context.Context) error { return nil }
