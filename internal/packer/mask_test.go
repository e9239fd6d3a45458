package packer

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func TestAMaskedAddressIsNeverTaken(t *testing.T) {
	const cause = "!remove `sensitive = true`"
	hide := func(address, part string) string { return strings.Replace(address, part, "<sensitive>", 1) }
	const subscription = "11111111-1111-1111-1111-111111111111"

	for id, want := range map[string]string{
		hide(image, subscription):                      cause,
		hide(version, "1.2.3"):                         cause,
		hide(image, "images"):                          cause,
		hide(vhd, "builds"):                            cause,
		"<sensitive>":                                  cause,
		hide(version, "1.2.3") + "," + image:           image,
		hide(image, subscription) + "," + image:        image,
		hide(image, "web") + "2," + image:              "!several disks",
		hide(image, "web") + "," + compute + "disks/d": cause,
	} {
		quoted, _ := json.Marshal(id) // It spells < as an escape, as Packer does.
		const form = `{"last_run_uuid": "r", "builds": [{"name": "web", "packer_run_uuid": "r", "artifact_id": %s}]}`
		check(t, ReadManifest, fmt.Sprintf(form, quoted), "", want)
	}

	const listed = "==> Builds finished. The artifacts of successful builds are:\n--> azure-arm.web: "
	for outputs, want := range map[string]string{
		"ManagedImageId: " + hide(image, subscription):                            cause,
		"ManagedImageId: <sensitive>\nOSDiskUri: " + vhd:                          cause,
		"VHDOSDiskUri: " + hide(vhd, "builds") + "\nManagedImageId: " + image:     image,
		"ManagedImageId: " + hide(image, subscription) + "\nVHDOSDiskUri: " + vhd: vhd,
	} {
		checkAsSaved(t, ReadLog, true, listed+"Azure.ResourceManagement.VMImage:\n\n"+outputs+"\n", "", want)
	}
	check(t, ReadLog, listed+"Stored file: out/<sensitive>.vhd\n", "", cause)
}
