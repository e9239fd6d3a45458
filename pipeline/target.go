package pipeline

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/imgsync/imgsync/copy"
	"github.com/imgsync/imgsync/internal/azure"
	"github.com/imgsync/imgsync/internal/register"
	"github.com/imgsync/imgsync/internal/source"
	"github.com/imgsync/imgsync/manifests"
	"github.com/imgsync/imgsync/rollout"
)

// target is what a run wants of one target, and what it found there.
type target struct {
	spec    *manifests.Target
	channel *manifests.Channel
	images  []*image
	fleets  []*fleet

	// err means that the target could not be opened, so nothing else is known.
	err      error
	login    azure.Login
	azure    *azure.Subscription
	registry register.Target // It also holds the target's account.

	// pins is read by Replicate only behind a gate. untracked means that the target may not read it, and needs not.
	pins      acceptedPins
	pinsErr   error
	untracked bool
	// amendments are in pins already, and not yet in Azure.
	amendments []Action
	amender    *amender
	clearHold  bool

	// stock is listed only under retention.
	stock    []copy.Stored
	stockErr error

	// orphans are the records and pauses in its account that no listed fleet attends to, and orphaned is what they mean for it.
	orphans    []rollout.Orphan
	orphansErr error
	orphaned   orphanFindings
}

// image is one pinned version in one target.
type image struct {
	target  *target
	spec    *manifests.Image
	version *manifests.ImageVersion

	replica         copy.Step
	registration    register.Status
	registrationErr error
	digest          string
	size            int64
	warnings        []string
	// verdict is set by Verify alone.
	verdict copy.Verdict

	// gate is what keeps the pin from being accepted. waiver is set for one that skips it.
	gate   barrier
	waiver waiver
	// staged is an upstream pin that arrives early. hidden is registered without becoming the gallery's latest.
	staged, hidden bool
	// holds says which of the image's versions must stay out of the gallery's latest.
	holds galleryHolds
	// deferred means that its fleets have a later round, which decides on the pin.
	deferred bool
}

// fleet is one fleet, with the image that it should run. That is nil for one that gets only upkeep, or is unpublished.
type fleet struct {
	target *target
	spec   *manifests.Fleet
	image  *image

	report *rollout.Report
	upkeep rollout.UpkeepReport
	err    error
	// after is what the run did to it.
	after fleetChange
	order fleetOrder
	// shut says when its maintenance window opens, and is nil while that is open.
	shut error
	// region is known where the fleet has machines to move onto a gallery version.
	region string
	// holdsAccepted means that the accepted version is above the pin, and failed here.
	holdsAccepted bool
	// takesOver means that something is still on record under its former name.
	takesOver bool
	// neighbours are the members of fleets in the same resource group that the filter left out, by label.
	neighbours map[string][]rollout.Machine
}

func (f *fleet) label() string { return f.target.spec.Name + "/" + f.spec.Name }

// unsettled reports whether an earlier run left something that must not wait for the next rollout.
func (f *fleet) unsettled() bool { return f.report.Unsettled }

func (t *target) sameAs(other *target) bool { return t.spec == other.spec }

func receives(t *manifests.Target, image string) bool {
	return len(t.Images) == 0 || slices.Contains(t.Images, image)
}

// newTarget keeps every pin, or with fleetsOnly those that the chosen fleets run.
func newTarget(m *manifests.Manifest, c choice, fleetsOnly bool) *target {
	t := &target{spec: c.target, channel: m.Channels[c.target.Channel]}
	byName := map[string]*image{}
	for _, pin := range c.target.Pins {
		if fleetsOnly && !slices.ContainsFunc(c.fleets, func(f *manifests.Fleet) bool { return f.Image == pin.Image }) {
			continue
		}
		spec := m.Images[pin.Image]
		byName[pin.Image] = &image{target: t, spec: spec, version: spec.Versions[pin.Version]}
		t.images = append(t.images, byName[pin.Image])
	}
	for _, spec := range c.fleets {
		t.fleets = append(t.fleets, &fleet{target: t, spec: spec, image: byName[spec.Image]})
	}
	return t
}

func (t *target) open(ctx context.Context, o Options, peers []register.Place) error {
	s := t.spec
	login, err := loginOf(s)
	key, keyErr := variable("key", s.Key, o.Env)
	sas, sasErr := variable("sas", s.SAS, o.Env)
	if err := errors.Join(err, keyErr, sasErr); err != nil {
		return err
	}
	t.login = login
	t.registry = register.Target{Name: s.Name, Mode: register.Mode(s.Register), Container: s.Container, Peers: peers, Tags: s.Tags, Events: o.Events,
		Regions: s.Gallery.Regions, Replicas: int32(s.Gallery.Replicas)}
	ref := azure.AccountRef{Login: t.login, Endpoint: s.BlobEndpoint, Key: key, KeyVariable: s.Key.Env, SAS: sas}
	if s.BlobEndpoint == "" {
		t.registry.Group, t.registry.Gallery = azure.GroupID(s.Subscription, s.StorageResourceGroup), galleryID(owner(s))
		ref.ID = t.registry.Group.Resource(azure.TypeStorageAccount, s.StorageAccount)
		if t.azure, err = o.Session.Subscription(t.login, s.Subscription); err != nil {
			return err
		}
		t.registry.Azure = t.azure
	}
	if t.borrows() {
		t.registry.FormerGallery = galleryID(s)
		if t.registry.Azure, err = o.Session.Subscription(t.login, owner(s).Subscription); err != nil {
			return err
		}
	}
	t.registry.Account, err = o.Session.OpenAccount(ctx, ref)
	return err
}

func loginOf(t *manifests.Target) (azure.Login, error) {
	cloud, err := cloudOf(t)
	return azure.Login{Cloud: cloud, Tenant: t.Tenant, ClientID: t.Identity}, err
}

func cloudOf(t *manifests.Target) (azure.Cloud, error) {
	if h := t.Hub; h != nil {
		return azure.StackHub(h.ResourceManager, h.Authority, h.Audience, h.BlobSuffix), nil
	}
	return azure.CloudNamed(string(t.Cloud))
}

// galleryID is the default gallery for a target that uses none now, as it may have before.
func galleryID(t *manifests.Target) azure.ID {
	return azure.GroupID(t.Subscription, cmp.Or(t.Gallery.ResourceGroup, t.StorageResourceGroup)).
		Resource(azure.TypeGallery, cmp.Or(t.Gallery.Name, "imgsync"))
}

// registryKey is the same for targets whose images get the same ids.
func registryKey(t *manifests.Target) string {
	switch t.Register {
	case manifests.RegisterGallery:
		return galleryID(t).Key()
	case manifests.RegisterManagedImage:
		return azure.GroupID(t.Subscription, t.StorageResourceGroup).Key()
	}
	return ""
}

func (i *image) copyReplica() copy.Replica {
	t := i.target
	return copy.Replica{Target: t.spec.Name, Account: t.registry.Account, Container: t.spec.Container,
		Image: i.spec.Name, Version: i.version.Version.String()}
}

var azureOS = map[manifests.OS]string{manifests.Linux: "Linux", manifests.Windows: "Windows"}

func (i *image) registerImage() register.Image {
	plan := azure.Value(i.spec.Plan)
	return register.Image{Name: i.spec.Name, Version: i.version.Version.String(), OS: azureOS[i.spec.OS],
		Generation: string(i.spec.Generation), Specialized: i.spec.OSState != manifests.Generalized, Digest: i.digest, Excluded: i.hidden,
		SecurityType: i.spec.SecurityType, Architecture: i.spec.Architecture, AcceleratedNetworking: i.spec.AcceleratedNetworking,
		Plan: source.Plan{Name: plan.Name, Publisher: plan.Publisher, Product: plan.Product}}
}

// replicaURL is "" for a borrowed image.
func (i *image) replicaURL() string {
	if i.target.borrows() {
		return ""
	}
	return i.copyReplica().URL()
}

func (i *image) goal() rollout.Goal {
	r, registry := i.registerImage(), i.target.registry
	return rollout.Goal{
		Image: rollout.Image{Name: r.Name, Version: r.Version, ID: registry.ImageID(r.Name, r.Version), BlobURL: i.replicaURL(),
			OS: r.OS, Generation: r.Generation, Specialized: r.Specialized, SizeBytes: i.size,
			Architecture: r.Architecture, SecurityType: cmp.Or(r.Security(), "Standard"),
			Plan: rollout.PurchasePlan{Name: r.Plan.Name, Publisher: r.Plan.Publisher, Product: r.Plan.Product}},
		VersionOf: func(origin string) string { return registry.VersionOf(r.Name, origin) },
		Revoked:   i.target.pins.revokedVersions(r.Name),
	}
}

func (t *target) rolloutFleet(f *manifests.Fleet, o Options) rollout.Fleet {
	var image string
	var images []string
	for _, pin := range t.spec.Pins {
		images = append(images, pin.Image)
		if pin.Image == f.Image {
			image = f.Image
		}
	}
	return rollout.Fleet{
		Target:       t.spec.Name,
		Name:         f.Name,
		RenamedFrom:  f.RenamedFrom,
		Image:        image,
		Images:       images,
		Container:    t.spec.Container,
		Group:        azure.GroupID(t.spec.Subscription, f.ResourceGroup),
		Select:       rollout.Selector{Tags: f.Select.Tags, Names: f.Select.Names, AllowEmpty: f.Select.AllowEmpty, ScaleSet: f.Select.ScaleSet},
		Policy:       policy(f.Rollout),
		Provisioning: provisioning(f.Provisioning, o.Env),
		Tags:         t.spec.Tags,
		Upkeep:       upkeep(f),
		Actor:        actor(o.Env),
		Azure:        t.azure,
		Account:      t.registry.Account,
		Events:       o.Events,
	}
}
