package rollout

import (
	"cmp"
	"strings"
	"time"

	"github.com/imgsync/imgsync/internal/azure"
)

const (
	typeAutoscale = "Microsoft.Insights/autoscalesettings"
	manualMode    = "Manual"
)

type setView struct {
	ID       azure.ID
	Name     string
	Location string
	Etag     string
	Tags     map[string]string
	SKU      struct {
		Name     string
		Capacity int
	}
	Properties struct {
		UniqueID          string
		TimeCreated       time.Time
		OrchestrationMode string
		ProvisioningState string
		UpgradePolicy     struct {
			Mode                     string
			AutomaticOSUpgradePolicy struct{ EnableAutomaticOSUpgrade bool }
		}
		VirtualMachineProfile *setProfile
	}
}

// setProfile is the model that a scale set makes its instances from.
type setProfile struct {
	Priority       string
	OSProfile      *osProfile
	StorageProfile struct {
		ImageReference imageReference
		OSDisk         vmDisk
		DataDisks      []vmDisk
	}
	NetworkProfile struct {
		HealthProbe                    reference
		NetworkInterfaceConfigurations []struct {
			Properties struct {
				IPConfigurations []struct{ Properties struct{ Subnet reference } }
			}
		}
	}
	ExtensionProfile struct{ Extensions []extensionView }
}

// subnets has an entry for each address of an instance.
func (p setProfile) subnets() (subnets []azure.ID) {
	for _, nic := range p.NetworkProfile.NetworkInterfaceConfigurations {
		for _, config := range nic.Properties.IPConfigurations {
			subnets = append(subnets, config.Properties.Subnet.ID)
		}
	}
	return subnets
}

func (v *setView) flexible() bool {
	return strings.EqualFold(v.Properties.OrchestrationMode, "Flexible")
}

func (v *setView) profile() setProfile { return azure.Value(v.Properties.VirtualMachineProfile) }

// image is the id or blob URL that new instances boot from, or "" for a marketplace image.
func (v *setView) image() string {
	storage := v.profile().StorageProfile
	ref := storage.ImageReference
	return cmp.Or(storage.OSDisk.Image.URI, string(ref.ID), ref.SharedGalleryImageID, ref.CommunityGalleryImageID)
}

func (v *setView) unmanaged() bool { return v.profile().StorageProfile.OSDisk.Image.URI != "" }

// upgradesItself is the mode in which Azure applies a new model unasked, or "".
func (v *setView) upgradesItself() string {
	if mode := v.Properties.UpgradePolicy.Mode; !strings.EqualFold(mode, manualMode) {
		return mode
	}
	return ""
}

// underWay reports whether a provisioning state belongs to an operation that has not ended.
func underWay(state string) bool {
	return strings.EqualFold(state, "Creating") || strings.EqualFold(state, "Updating") || strings.EqualFold(state, "Deleting")
}

// instance is a machine of a scale set. One of a Flexible set is an ordinary VM.
type instance struct{ whole[vmView] }

// nameOf is a machine's name. The id of a Uniform set's instance ends in its number alone.
func nameOf(id azure.ID) string {
	if id.Is(azure.TypeScaleSetInstance) {
		return id.Parent().Name() + "_" + id.Name()
	}
	return id.Name()
}

type protectionPolicy struct{ ProtectFromScaleIn, ProtectFromScaleSetActions bool }

func (i *instance) protection() protectionPolicy {
	on := func(setting string) bool { return string(i.raw.get("properties.protectionPolicy."+setting)) == "true" }
	return protectionPolicy{on("protectFromScaleIn"), on("protectFromScaleSetActions")}
}

func (i *instance) origin() string { return origin(&i.view, nil) }

type autoscaleView struct {
	ID         azure.ID
	Properties struct {
		Enabled           bool
		TargetResourceURI azure.ID
		Profiles          []struct {
			Capacity struct{ Maximum string }
		}
	}
}

// setHold is what a rollout has changed about a scale set for its own duration.
// It is stored before the changes are made, and outlives a superseded journal.
type setHold struct {
	// Capacity is the size to end at. It is nil while the set's own automation decides.
	Capacity *int `json:"capacity,omitempty"`
	// Autoscale has the settings to enable again, and Switches the paths in the set to turn on again.
	Autoscale []azure.ID `json:"autoscale,omitempty"`
	Switches  []string   `json:"switches,omitempty"`
	// Mode is the upgrade mode to go back to.
	Mode string `json:"mode,omitempty"`
}

// unsettled reports whether any run could give something back. The mode has to wait for the rollout's end.
func (h setHold) unsettled() bool { return h.Capacity != nil || len(h.Autoscale)+len(h.Switches) > 0 }

// setLabel ties what a record holds of a scale set to that very set, and to the sizes that imgsync gave it.
type setLabel struct {
	// UniqueID changes when a set is deleted and made again.
	UniqueID string `json:"uniqueId,omitempty"`
	// Ceiling is the largest capacity that imgsync's own requests can have left. One above it is someone else's wish.
	Ceiling *int `json:"ceiling,omitempty"`
}

// setJournal is a scale set's part of a journal. Like an entry, it is changed only by replacing its fields.
type setJournal struct {
	// Back is the image that the model returns to, or "" where the manifest does without.
	Back string `json:"back,omitempty"`
	// Roster has the vmId of each known instance, since Azure reuses instance ids.
	Roster map[string]string `json:"roster"`
	// Resting lists the instances that were found switched off, and stay so.
	Resting []string `json:"resting,omitempty"`
}

// instanceWork is a scale set instance's part of an entry.
type instanceWork struct {
	VMID string `json:"vmId,omitempty"`
	// From is the origin that an upgrade in place started from.
	From string `json:"from,omitempty"`
	// Added marks an instance that came by growing the set, and Leaving one that is about to be deleted.
	Added   bool `json:"added,omitempty"`
	Leaving bool `json:"leaving,omitempty"`
}
