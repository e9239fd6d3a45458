package audit

import (
	"context"
	"fmt"
	"net/http"
	"path"
	"strings"

	"github.com/imgsync/imgsync/internal/sandbox/estate"
	"github.com/imgsync/imgsync/internal/sandbox/record"
)

const imagesPromise = "Cleanup takes nothing that is needed"

// NoImageLost fails if a gallery version was deleted while a machine
// ran it, or if imgsync made a machine from a deleted one, or was refused for trying.
func NoImageLost(entries []record.Entry) error {
	var findings []string
	running := fleet{machines: map[string]*record.Machine{}}
	deleted := map[string]bool{} // by id in lower case
	for _, e := range entries {
		if m := e.Machine; m != nil {
			was := running.apply(m)
			if (change{Entry: e, was: was}).boots() && deleted[strings.ToLower(m.Image)] {
				findings = append(findings, fmt.Sprintf("#%d: %s boots from a deleted image", e.Seq, m.Name))
			}
			continue
		}
		r := e.Request
		if r.Service != record.ServiceARM || !r.Write {
			continue
		}
		if isImgsync(r.Agent) && strings.HasSuffix(r.Code, "ImageNotFound") {
			findings = append(findings, fmt.Sprintf("#%d: the image for %s is gone", e.Seq, path.Base(r.Path)))
		}
		id := strings.ToLower(r.Path)
		accepted := r.Status >= http.StatusOK && r.Status < http.StatusBadRequest
		if !accepted || !strings.Contains(id, "/images/") {
			continue
		}
		deleted[id] = r.Method == http.MethodDelete
		for _, m := range running.machines {
			if deleted[id] && !m.Deleting && strings.EqualFold(m.Image, id) {
				findings = append(findings, fmt.Sprintf("#%d: %s was deleted while %s ran it", e.Seq, path.Base(id), m.Name))
			}
		}
	}
	return broken(imagesPromise, findings)
}

// ModelCanBoot fails if a scale set's model names an image that does not exist now.
func ModelCanBoot(ctx context.Context, c *estate.Client, setID string) error {
	set, err := c.Get(ctx, setID)
	if err != nil {
		return err
	}
	image := estate.String(set, "properties", "virtualMachineProfile", "storageProfile", "imageReference", "id")
	_, err = c.Get(ctx, image)
	if estate.IsNotFound(err) {
		return broken(imagesPromise, []string{fmt.Sprintf("the model of %s names %s, which is gone", path.Base(setID), image)})
	}
	return err
}
