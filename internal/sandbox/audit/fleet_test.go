package audit_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/imgsync/imgsync/internal/sandbox"
	"github.com/imgsync/imgsync/internal/sandbox/audit"
	"github.com/imgsync/imgsync/internal/sandbox/estate"
	"github.com/imgsync/imgsync/internal/sandbox/record"
)

const firstRun, secondRun = "imgsync run 1", "imgsync run 2"

// street is a fleet of three that two runs of imgsync and its owner all work on, each played by hand.
type street struct {
	*scene
	first, second, owner *estate.Client
	fleet                audit.Fleet
}

func onStreet(t *testing.T, name string, script func(s *street)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			s := &street{scene: &scene{T: t, box: sandbox.New(sandbox.Options{OpTime: time.Minute})}}
			defer s.box.Close()
			as := func(agent string) *estate.Client {
				return estate.NewClient("http://127.0.0.1:1", s.box.Transport()).As(agent)
			}
			s.first, s.second, s.owner = as(firstRun), as(secondRun), as("owner")
			s.client = s.owner
			script(s)
		})
	})
}

func (s *street) buildVMs() {
	var err error
	s.cluster, err = s.owner.Cluster(s.Context(), estate.ClusterSpec{
		Subscription: estate.ProdSubscription, Group: "one", Size: 3, Tags: map[string]string{"role": "web"},
		EditVM: func(_ int, body estate.Object) { s.bodies = append(s.bodies, body) },
	})
	s.must(err)
	s.fleet = audit.Fleet{Group: s.cluster.GroupID, Tags: s.cluster.Tags, MaxUnavailable: 1}
}

// buildSet makes the set on version 1.0.0, and returns that version's id.
func (s *street) buildSet() string {
	account, err := s.owner.Account(s.Context(), estate.ProdSubscription, "storage", "images", "")
	s.must(err)
	blob, err := account.PutBlob(s.Context(), "vhds", "web.vhd", estate.Disk("boot"))
	s.must(err)
	image := estate.GroupID(account.Subscription, "storage") + "/providers/Microsoft.Compute/galleries/g"
	for _, step := range []struct {
		path       string
		properties estate.Object
	}{
		{"", estate.Object{}},
		{"/images/web", estate.Object{"osType": "Linux", "osState": "Generalized", "hyperVGeneration": "V2",
			"identifier": estate.Object{"publisher": "p", "offer": "o", "sku": "s"}}},
		{"/versions/1.0.0", estate.Object{"storageProfile": estate.Object{"osDiskImage": estate.Object{
			"source": estate.Object{"uri": blob, "storageAccountId": account.ID}}}}},
	} {
		image += step.path
		s.put(image, estate.Object{"location": account.Region, "properties": step.properties})
	}
	s.cluster, err = s.owner.ScaleSet(s.Context(), estate.ScaleSetSpec{Image: image,
		ClusterSpec: estate.ClusterSpec{Subscription: estate.ProdSubscription, Group: "one", Size: 3}})
	s.must(err)
	s.fleet = audit.Fleet{Group: s.cluster.GroupID, ScaleSet: s.cluster.ScaleSetID, MaxSurge: 1}
	return image
}

func (s *street) mark() int64 { return audit.Mark(s.entries()) }

func (s *street) untilNow(from int64) audit.Span { return audit.Span{From: from, To: s.mark()} }

func (s *street) deleteVM(by *estate.Client, n int) { s.must(by.Delete(s.Context(), s.cluster.VMs[n])) }

func (s *street) createVM(by *estate.Client, n int) {
	estate.Set(s.bodies[n], fmt.Sprint("os-", s.mark()), "properties", "storageProfile", "osDisk", "name")
	_, err := by.Put(s.Context(), s.cluster.VMs[n], s.bodies[n])
	s.must(err)
}

func (s *street) patch(by *estate.Client, id string, value any, path ...string) {
	s.Helper()
	body := estate.Object{}
	estate.Set(body, value, path...)
	_, err := by.Patch(s.Context(), id, body)
	s.must(err)
}

func (s *street) resize(by *estate.Client, size int) {
	s.patch(by, s.cluster.ScaleSetID, size, "sku", "capacity")
}

func (s *street) onlyTheFleets() error {
	return audit.OnlyTheFleets(s.entries(), map[string][]audit.Fleet{firstRun: {s.fleet}})
}

func TestCapacityFollowsTheOwnersSize(t *testing.T) {
	onStreet(t, "a member that its owner deletes lowers the floor", func(s *street) {
		s.buildVMs()
		s.deleteVM(s.owner, 0)
		s.deleteVM(s.first, 1)
		s.must(s.fleet.Capacity(s.entries(), 0))
		s.deleteVM(s.second, 2)
		s.wantBroken(s.fleet.Capacity(s.entries(), 0), "taking web-02 down left 0 healthy; at least 1 must be")
	})
	onStreet(t, "a machine that failed counts only during the grace", func(s *street) {
		s.buildVMs()
		s.must(s.box.Evict(s.cluster.VMs[0]))
		s.deleteVM(s.first, 1)
		s.must(s.fleet.Capacity(s.entries(), time.Minute))
		s.wantBroken(s.fleet.Capacity(s.entries(), 0), "left 1 healthy; at least 2 must be")
	})
	onStreet(t, "a set that its owner grew", func(s *street) {
		s.buildSet()
		s.resize(s.owner, 5)
		s.resize(s.first, 6)
		s.resize(s.first, 5)
		s.must(s.fleet.Capacity(s.entries(), 0))
		s.resize(s.first, 7)
		s.resize(s.first, 3)
		s.wantBroken(s.fleet.Capacity(s.entries(), 0), "made 7 machines; at most 6", "left 4 healthy; at least 5")
	})
}

func TestARunThatSucceedsLeavesNoMachineMissing(t *testing.T) {
	onStreet(t, "VMs", func(s *street) {
		s.buildVMs()
		start := s.mark()
		s.deleteVM(s.owner, 0)
		s.must(s.fleet.NoneMissing(s.entries(), firstRun, s.untilNow(start)))
		s.deleteVM(s.first, 1)
		s.wantBroken(s.fleet.NoneMissing(s.entries(), firstRun, s.untilNow(start)), "web-01")
		s.must(s.fleet.NoneMissing(s.entries(), secondRun, s.untilNow(start)))
		later := s.untilNow(s.mark())
		s.wantBroken(s.fleet.NoneMissing(s.entries(), secondRun, later), "web-01")

		givenUp := s.fleet
		givenUp.Abandoned = []int64{s.mark()}
		s.must(givenUp.NoneMissing(s.entries(), secondRun, later))
		s.createVM(s.second, 1)
		s.must(s.fleet.NoneMissing(s.entries(), secondRun, s.untilNow(later.From)))
	})
	onStreet(t, "a scale set", func(s *street) {
		s.buildSet()
		s.resize(s.owner, 2)
		s.must(s.fleet.NoneMissing(s.entries(), firstRun, s.untilNow(0)))
		s.resize(s.first, 1)
		s.wantBroken(s.fleet.NoneMissing(s.entries(), firstRun, s.untilNow(0)), "nothing has taken the place")
		s.resize(s.first, 2)
		s.must(s.fleet.NoneMissing(s.entries(), firstRun, s.untilNow(0)))
	})
}

func TestAPauseAndAHoldAllowOnlyWhatWasInFlight(t *testing.T) {
	onStreet(t, "a pause", func(s *street) {
		s.buildVMs()
		s.deleteVM(s.first, 0)
		start := s.mark()
		s.createVM(s.first, 0)
		s.deleteVM(s.owner, 1)
		s.must(s.fleet.LeftAlone(s.entries(), s.untilNow(start), 0))
		s.deleteVM(s.first, 2)
		s.must(s.fleet.LeftAlone(s.entries(), s.untilNow(start), 1))
		s.wantBroken(s.fleet.LeftAlone(s.entries(), s.untilNow(start), 0), "taken down: web-02")
	})
	onStreet(t, "a hold", func(s *street) {
		s.buildSet()
		start := s.mark()
		s.resize(s.owner, 4)
		s.must(s.fleet.KeptOff(s.entries(), "1.0.0", s.untilNow(start), 0))
		s.resize(s.first, 5)
		s.must(s.fleet.KeptOff(s.entries(), "1.1.0", s.untilNow(start), 0))
		s.wantBroken(s.fleet.KeptOff(s.entries(), "1.0.0", s.untilNow(start), 0), "put on 1.0.0: web_4")
	})
}

func TestAWriteMustBeToWhatIsTheFleetsAtThatMoment(t *testing.T) {
	onStreet(t, "a rebuild", func(s *street) {
		s.buildVMs()
		s.deleteVM(s.first, 0)
		s.createVM(s.first, 0)
		s.must(s.first.Delete(s.Context(), s.cluster.GroupID+"/providers/Microsoft.Compute/disks/web-00-os"))
		s.must(s.onlyTheFleets())
		s.deleteVM(s.second, 1)
		s.wantBroken(s.onlyTheFleets(), secondRun+" sent DELETE")
	})
	onStreet(t, "a VM that left the selector", func(s *street) {
		s.buildVMs()
		s.patch(s.first, s.cluster.VMs[0], "RHEL_BYOS", "properties", "licenseType")
		s.patch(s.owner, s.cluster.VMs[0], "db", "tags", "role")
		s.patch(s.owner, s.cluster.VMs[1], "db", "tags", "role")
		s.patch(s.first, s.cluster.VMs[0], "None", "properties", "licenseType")
		s.must(s.onlyTheFleets())
		s.deleteVM(s.first, 0)
		s.patch(s.first, s.cluster.NICs[1], "begun", "tags", "step")
		s.wantBroken(s.onlyTheFleets(), "DELETE Microsoft.Compute/virtualMachines/web-00", "networkInterfaces/web-01-nic")
	})
	onStreet(t, "a VM that its owner deleted", func(s *street) {
		s.buildVMs()
		deleted := s.fleet.Members(s.entries())[0]
		s.deleteVM(s.owner, 0)
		s.createVM(s.first, 0)
		s.wantBroken(s.onlyTheFleets(), "made web-00, which imgsync had not deleted")
		s.fleet.Doubtful = []string{deleted.VMID}
		s.must(s.onlyTheFleets())
	})
	onStreet(t, "a member's NIC, and a loose disk", func(s *street) {
		s.buildVMs()
		loose := s.cluster.GroupID + "/providers/Microsoft.Compute/disks/loose"
		s.put(loose, emptyDisk())
		s.deleteVM(s.first, 0)
		s.must(s.first.Delete(s.Context(), s.cluster.NICs[0]))
		s.must(s.first.Delete(s.Context(), loose))
		s.wantBroken(s.onlyTheFleets(), "networkInterfaces/web-00-nic", "disks/loose")
	})
	onStreet(t, "another scale set", func(s *street) {
		s.buildSet()
		s.resize(s.first, 4)
		s.must(s.onlyTheFleets())
		s.fleet.ScaleSet += "-other"
		s.wantBroken(s.onlyTheFleets(), "PATCH Microsoft.Compute/virtualMachineScaleSets/web")
	})
}

func emptyDisk() estate.Object {
	return estate.Object{"location": estate.DefaultRegion,
		"properties": estate.Object{"diskSizeGB": 4, "creationData": estate.Object{"createOption": "Empty"}}}
}

func TestAnImageThatIsNeededMustStay(t *testing.T) {
	onStreet(t, "deleted under a scale set", func(s *street) {
		image := s.buildSet()
		s.must(audit.NoImageLost(s.entries()))
		s.must(audit.ModelCanBoot(s.Context(), s.owner, s.cluster.ScaleSetID))
		s.must(s.first.Delete(s.Context(), image))
		s.wantBroken(audit.NoImageLost(s.entries()), "1.0.0 was deleted while web_0 ran it")
		s.wantBroken(audit.ModelCanBoot(s.Context(), s.owner, s.cluster.ScaleSetID), "which is gone")
	})
	onStreet(t, "deleted before a rebuild", func(s *street) {
		image := s.buildSet()
		s.must(s.owner.Delete(s.Context(), s.cluster.ScaleSetID))
		s.buildVMs()
		s.must(s.first.Delete(s.Context(), image))
		s.must(audit.NoImageLost(s.entries()))
		s.deleteVM(s.first, 0)
		estate.Set(s.bodies[0], estate.Object{"id": image}, "properties", "storageProfile", "imageReference")
		if _, err := s.first.Put(s.Context(), s.cluster.VMs[0], s.bodies[0]); err == nil {
			s.Fatal("the sandbox made a VM from an image that is gone")
		}
		s.wantBroken(audit.NoImageLost(s.entries()), "the image for web-00 is gone")
	})
	t.Run("booted while it goes", func(t *testing.T) {
		const image = "/galleries/g/images/web/versions/1.0.0"
		err := audit.NoImageLost([]record.Entry{
			{Request: &record.Request{Service: record.ServiceARM, Method: http.MethodDelete, Path: image, Write: true, Status: 202}},
			{Machine: &record.Machine{Name: "web-00", Exists: true, Image: image, By: firstRun}},
		})
		if !strings.Contains(fmt.Sprint(err), "web-00 boots from a deleted image") {
			t.Errorf("got %v", err)
		}
	})
}

func TestANeighboursChangeMustBeKept(t *testing.T) {
	onStreet(t, "a tag and a disk", func(s *street) {
		s.buildVMs()
		take := func() *audit.Snapshot {
			snapshot, err := audit.Take(s.Context(), s.owner, s.cluster)
			s.must(err)
			return snapshot
		}
		kept := take()
		s.patch(s.first, s.cluster.VMs[1], "stray", "tags", "step")
		before := take()
		s.patch(s.owner, s.cluster.VMs[0], "42", "tags", "ticket")
		s.put(s.cluster.GroupID+"/providers/Microsoft.Compute/disks/loose", emptyDisk())
		kept.Accept(before, take())
		s.must(audit.NoLitter(kept, take(), s.entries()))
		s.wantBroken(audit.NothingLost(kept, take()), `VM web-01: tags.step was absent`)
		kept.Forget(s.cluster.VMs[1])
		s.must(audit.NothingLost(kept, take()))

		s.deleteVM(s.first, 0)
		s.createVM(s.first, 0)
		s.wantBroken(audit.NothingLost(kept, take()), `VM web-00: tags.ticket was "42", is absent`)
	})
}
