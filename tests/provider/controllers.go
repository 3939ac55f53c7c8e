package main

import (
	"context"
	"time"

	"github.com/crossplane/crossplane-runtime/pkg/connection"
	"github.com/crossplane/crossplane-runtime/pkg/controller"
	"github.com/crossplane/crossplane-runtime/pkg/event"
	"github.com/crossplane/crossplane-runtime/pkg/logging"
	"github.com/crossplane/crossplane-runtime/pkg/ratelimiter"
	"github.com/crossplane/crossplane-runtime/pkg/reconciler/managed"
	"github.com/crossplane/crossplane-runtime/pkg/resource"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// provider-linode's defaults.
const (
	pollInterval     = 10 * time.Minute
	pollJitter       = pollInterval / 20
	reconcileTimeout = 3 * time.Minute
	maxReconcileRate = 100
)

func register(scheme *runtime.Scheme, gvk schema.GroupVersionKind, object, list runtime.Object) {
	scheme.AddKnownTypeWithName(gvk, object)
	scheme.AddKnownTypeWithName(gvk.GroupVersion().WithKind(gvk.Kind+"List"), list)
	metav1.AddToGroupVersion(scheme, gvk.GroupVersion())
}

func setUpControllers(mgr ctrl.Manager, kinds []kind, cloud harness) error {
	register(mgr.GetScheme(), storeConfigKind, &storeConfig{}, &list[*storeConfig]{})
	options := controller.Options{
		GlobalRateLimiter:       ratelimiter.NewGlobal(maxReconcileRate),
		MaxConcurrentReconciles: maxReconcileRate,
	}
	for _, kind := range kinds {
		register(mgr.GetScheme(), kind.gvk, kind.object, kind.list)
		_, err := mgr.GetCache().GetInformer(context.Background(), kind.object)
		if meta.IsNoMatchError(err) {
			// An older release has fewer kinds.
			continue
		}
		if err != nil {
			return err
		}
		name := managed.ControllerName(kind.gvk.String())
		reconciler := reporting(mgr.GetClient(), kind, cloud, newReconciler(mgr, name, kind, cloud))
		err = ctrl.NewControllerManagedBy(mgr).
			Named(name).
			WithOptions(options.ForControllerRuntime()).
			WithEventFilter(resource.DesiredStateChanged()).
			For(kind.object).
			Complete(ratelimiter.NewReconciler(name, reconciler, options.GlobalRateLimiter))
		if err != nil {
			return err
		}
	}
	return nil
}

func newReconciler(mgr ctrl.Manager, name string, kind kind, cloud harness) reconcile.Reconciler {
	connect := func(ctx context.Context, mg resource.Managed) (managed.ExternalClient, error) {
		client := external{cloud: cloud, kind: kind.gvk.Kind, spec: mg.(anyDatabase).snapshot()}
		_, err := client.call(ctx, "connect", mg)
		return client, err
	}
	options := []managed.ReconcilerOption{
		managed.WithExternalConnecter(managed.ExternalConnectorFn(connect)),
		managed.WithLogger(logging.NewLogrLogger(ctrl.Log.WithName(name))),
		managed.WithRecorder(event.NewAPIRecorder(mgr.GetEventRecorderFor(name))),
		managed.WithTimeout(reconcileTimeout),
		managed.WithInitializers(),
		managed.WithConnectionPublishers(
			managed.NewAPISecretPublisher(mgr.GetClient(), mgr.GetScheme()),
			connection.NewDetailsManager(mgr.GetClient(), storeConfigKind),
		),
		managed.WithPollInterval(pollInterval),
		managed.WithPollJitterHook(pollJitter),
	}
	if *managementPolicies {
		options = append(options, managed.WithManagementPolicies())
	}
	return managed.NewReconciler(mgr, resource.ManagedKind(kind.gvk), options...)
}

// reporting tells the harness which version of an object each pass began with, and whether a retry is due.
// From that the harness knows when the provider is idle, without making it look again.
func reporting(cache client.Reader, kind kind, cloud harness, inner reconcile.Reconciler) reconcile.Func {
	return func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
		seen := kind.object.DeepCopyObject().(client.Object)
		if err := cache.Get(ctx, request.NamespacedName, seen); err != nil {
			return reconcile.Result{}, client.IgnoreNotFound(err)
		}
		result, err := inner.Reconcile(ctx, request)
		pass := map[string]any{"object": seen, "retries": result.Requeue || err != nil}
		if err := cloud.call(ctx, "reconciled", pass, nil); err != nil {
			return result, err
		}
		return result, err
	}
}
