package rollout

import "github.com/imgsync/imgsync/internal/azure"

// vmWork is the VM driver's part of a journal entry. It holds no secret.
type vmWork struct {
	// Model and OSDisk are the VM to make again and the disk whose settings the new one takes.
	// A member has no Model while it drains, so imgsync never deleted one whose entry lacks it.
	Model  *whole[vmView]   `json:"model,omitempty"`
	OSDisk *whole[diskView] `json:"osDisk,omitempty"`
	// Address is the VM's private address, for its secrets' commands while it is missing.
	Address string `json:"address,omitempty"`
	// Dependents had deleteOption Delete, and get it back.
	Dependents []string `json:"dependents,omitempty"`
	// Doomed is the vmId of the VM that may be deleted. Names are reused; this is not.
	Doomed string `json:"doomed,omitempty"`
	// Failed is the vmId of an attempt that failed, which may be deleted too.
	Failed string `json:"failed,omitempty"`
	// Disk is the new OS disk's id or URL. Its name is random, so a VM that has it is this work's own.
	Disk string `json:"disk,omitempty"`
	// Scrap lists the disks and NICs that this rollout made and that are to go.
	Scrap []string `json:"scrap,omitempty"`
	// LUNs are those of a stand-in's empty data disks.
	LUNs []int `json:"luns,omitempty"`
	// Attach means that going back attaches the kept disk, since its image cannot be used.
	Attach bool `json:"attach,omitempty"`
	// Swap means that the VM stays and only its OS disk changes. There is no Model then.
	Swap   bool     `json:"swap,omitempty"`
	Before vmBefore `json:"before,omitzero"`
}

// vmBefore is what a VM ran before the rollout.
type vmBefore struct {
	Origin string `json:"origin,omitempty"`
	// Image is its exact imageReference, and BlobURL its unmanaged image.
	Image   body   `json:"image,omitempty"`
	BlobURL string `json:"blobUrl,omitempty"`
	// Seed is set where Image does not tell what the OS disk holds, since that was made on its own from this.
	Seed string `json:"seed,omitempty"`
	Plan body   `json:"plan,omitempty"`
	// Disk is the kept OS disk; "" for an ephemeral one.
	Disk      string `json:"disk,omitempty"`
	SizeGB    int    `json:"sizeGB,omitempty"`
	OSProfile body   `json:"osProfile,omitempty"`
}

func beforeOf(vm *whole[vmView], disk *whole[diskView], origin string) vmBefore {
	os := vm.view.osDisk()
	b := vmBefore{Origin: origin, Image: exactImage(vm.view.Properties.StorageProfile.ImageReference), BlobURL: os.Image.URI,
		SizeGB: os.DiskSizeGB, OSProfile: journaledProfile(vm), Plan: vm.raw.get("plan"), Seed: seedOf(&vm.view, origin)}
	// A VM that an undo attached names no image, so its origin has to.
	switch {
	case b.Image != nil || b.BlobURL != "" || b.OSProfile == nil:
	case os.unmanaged():
		b.BlobURL = origin
	case azure.ID(origin).Is(azure.TypeImage) || azure.ID(origin).Is(azure.TypeGalleryVersion):
		b.Image = body("{}").set("id", origin)
	}
	if !os.ephemeral() {
		b.Disk = os.place()
	}
	if disk != nil {
		b.SizeGB = disk.view.Properties.DiskSizeGB
	}
	return b
}

// hasSource reports whether a second VM can be made from what this one ran.
func (b vmBefore) hasSource() bool { return b.Image != nil || b.BlobURL != "" || b.Seed != "" }

func (w vmWork) dooms(vm *vmView) bool {
	id := vm.Properties.VMID
	return (id != "" && (id == w.Doomed || id == w.Failed)) || hasDisk(vm, w.Scrap...)
}

// owns reports whether a VM is the member that the entry began on, or one that its work has made.
func (e entry) owns(vm *vmView) bool {
	return e.VM.dooms(vm) || hasDisk(vm, e.VM.Disk) || (e.Back && hasDisk(vm, e.VM.Before.Disk))
}

// isOf reports whether a machine is the one that the entry began on, as far as the entry tells.
func (e entry) isOf(m machine) bool { return e.VM.Doomed == "" || e.VM.Doomed == m.vmID }

// draining is the entry to store while the member drains. Its model is read afterwards.
func (e entry) draining() entry {
	e.VM.Model = nil
	return e
}
