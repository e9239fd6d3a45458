package rollout

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/imgsync/imgsync/internal/azure"
)

type vmView struct {
	ID       azure.ID
	Name     string
	Location string
	Etag     string
	Zones    []string
	Tags     map[string]string
	Identity struct{ Type string }
	Plan     PurchasePlan
	// Resources are the extensions.
	Resources  []whole[extensionView]
	Properties struct {
		VMID              string
		ProvisioningState string
		Priority          string
		UserData          string
		HardwareProfile   struct{ VMSize string }
		StorageProfile    struct {
			ImageReference     imageReference
			OSDisk             vmDisk
			DataDisks          []vmDisk
			DiskControllerType string
		}
		AdditionalCapabilities struct{ HibernationEnabled bool }
		OSProfile              *osProfile
		SecurityProfile        struct{ SecurityType string }
		NetworkProfile         struct {
			NetworkInterfaces []struct {
				ID         azure.ID
				Properties struct {
					Primary      bool
					DeleteOption string
				}
			}
		}
		VirtualMachineScaleSet reference
		InstanceView           *instanceView
	}
}

type osProfile struct {
	AllowExtensionOperations *bool
	LinuxConfiguration       *struct{ DisablePasswordAuthentication bool }
	WindowsConfiguration     *struct{ AdditionalUnattendContent []struct{} }
}

type imageReference struct {
	ID                                            azure.ID
	SharedGalleryImageID, CommunityGalleryImageID string
	Publisher, Offer, SKU, Version, ExactVersion  string
}

// exactID resolves a reference to a gallery's "latest" into the version that was used.
func (r imageReference) exactID() string {
	id := cmp.Or(string(r.ID), r.SharedGalleryImageID, r.CommunityGalleryImageID)
	if id == "" || r.ExactVersion == "" || r.ID.Is(azure.TypeImage) {
		return id
	}
	if at := strings.LastIndex(strings.ToLower(id), "/versions/"); at >= 0 {
		id = id[:at]
	}
	return id + "/versions/" + r.ExactVersion
}

type vmDisk struct {
	Name, OSType, CreateOption, DeleteOption string
	Lun, DiskSizeGB                          int
	ManagedDisk                              reference
	VHD, Image                               struct{ URI string }
	DiffDiskSettings                         *struct{}
	EncryptionSettings                       struct{ Enabled bool }
}

// place is a managed disk's id or an unmanaged one's URL.
func (d vmDisk) place() string { return cmp.Or(d.VHD.URI, string(d.ManagedDisk.ID)) }

func (d vmDisk) attached() bool { return strings.EqualFold(d.CreateOption, "Attach") }

func (d vmDisk) unmanaged() bool { return d.VHD.URI != "" }

func (d vmDisk) ephemeral() bool { return d.DiffDiskSettings != nil }

type extensionView struct {
	ID         azure.ID
	Name       string
	Properties struct {
		Publisher, Type               string
		ProvisioningState             string
		ProvisionAfterExtensions      []string
		ProtectedSettingsFromKeyVault *struct{}
	}
}

type instanceView struct {
	HyperVGeneration    string
	PlatformFaultDomain *int
	Statuses            []status
	VMHealth            *struct{ Status status }
}

type status struct{ Code, Message string }

// state is the lower-cased rest of the status code that has the prefix, such as "PowerState/".
func (v *instanceView) state(prefix string) string {
	for _, s := range v.Statuses {
		if rest, ok := strings.CutPrefix(strings.ToLower(s.Code), strings.ToLower(prefix)); ok {
			return rest
		}
	}
	return ""
}

// failure is the error of the last operation, or nil if that did not fail.
func (v *instanceView) failure(id azure.ID) error {
	for _, s := range v.Statuses {
		if parts := strings.Split(s.Code, "/"); len(parts) > 1 && strings.EqualFold(parts[1], "failed") {
			return azure.FailedOperation(id, parts[len(parts)-1], s.Message)
		}
	}
	return nil
}

func (v *instanceView) applyTo(m *machine) {
	provisioning := v.state("ProvisioningState/")
	m.deleting = strings.HasPrefix(provisioning, "deleting")
	m.settled = !strings.HasPrefix(provisioning, "creating") && !m.deleting
	m.power = power(v.state("PowerState/"))
	if v.PlatformFaultDomain != nil {
		m.faultDomain = strconv.Itoa(*v.PlatformFaultDomain)
	}
	if v.VMHealth != nil {
		m.appHealth = strings.TrimPrefix(strings.ToLower(v.VMHealth.Status.Code), "healthstate/")
	}
}

type diskView struct {
	ID         azure.ID
	ManagedBy  azure.ID
	Tags       map[string]string
	SKU        struct{ Name string }
	Properties struct {
		DiskSizeGB, MaxShares        int
		HyperVGeneration, Tier       string
		DiskState, ProvisioningState string
		TimeCreated                  time.Time
		EncryptionSettingsCollection struct{ Enabled bool }
		CreationData                 struct {
			CreateOption, SourceURI               string
			ImageReference, GalleryImageReference imageReference
		}
	}
}

// origin tells what a VM runs. Its OS disk knows best, since imageReference goes
// stale after a swap; the VM's word counts only where the disk has none.
func origin(vm *vmView, disk *diskView) string {
	storage := vm.Properties.StorageProfile
	if disk != nil {
		made := disk.Properties.CreationData
		id := cmp.Or(made.GalleryImageReference.exactID(), made.ImageReference.exactID())
		if id != "" && !azure.ID(id).Is(azure.TypeGalleryImage) {
			return id
		}
		if made.CreateOption != "" && !strings.EqualFold(made.CreateOption, "FromImage") {
			return withoutSignature(made.SourceURI)
		}
	}
	return cmp.Or(storage.OSDisk.Image.URI, storage.ImageReference.exactID())
}

type nicView struct {
	ID         azure.ID
	Etag       string
	Tags       map[string]string
	Properties struct {
		IPConfigurations []struct {
			Properties struct {
				Primary          bool
				PrivateIPAddress string
				Subnet           reference
				PublicIPAddress  publicIPView
			}
		}
	}
}

type publicIPView struct {
	ID         azure.ID
	Properties struct{ DeleteOption, PublicIPAllocationMethod string }
}

func (n *nicView) address() (address string) {
	for i, c := range n.Properties.IPConfigurations {
		if i == 0 || c.Properties.Primary {
			address = c.Properties.PrivateIPAddress
		}
	}
	return address
}

func (v *vmView) primaryNIC() (id azure.ID) {
	for i, n := range v.Properties.NetworkProfile.NetworkInterfaces {
		if i == 0 || n.Properties.Primary {
			id = n.ID
		}
	}
	return id
}

func (v *vmView) nics() (ids []azure.ID) {
	for _, nic := range v.Properties.NetworkProfile.NetworkInterfaces {
		ids = append(ids, nic.ID)
	}
	return ids
}

func (v *vmView) osDisk() vmDisk { return v.Properties.StorageProfile.OSDisk }

func (v *vmView) windows() bool { return strings.EqualFold(v.osDisk().OSType, "Windows") }

func (v *vmView) is(provisioningState string) bool {
	return strings.EqualFold(v.Properties.ProvisioningState, provisioningState)
}

func (v *diskView) is(provisioningState string) bool {
	return strings.EqualFold(v.Properties.ProvisioningState, provisioningState)
}

func (v *vmView) hasOwnIdentity() bool {
	return strings.Contains(strings.ToLower(v.Identity.Type), "systemassigned")
}

func (v *vmView) needsPassword() bool {
	p := v.Properties.OSProfile
	return p != nil && (v.windows() || p.LinuxConfiguration == nil || !p.LinuxConfiguration.DisablePasswordAuthentication)
}
