package sandbox_test

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/imgsync/imgsync/internal/sandbox"
)

const (
	set        = compute + "/virtualMachineScaleSets/x"
	autoscale  = group + "/providers/Microsoft.Insights/autoscalesettings/auto"
	version2   = definition + "/versions/2.0.0"
	model      = "properties.virtualMachineProfile"
	modelImage = model + ".storageProfile.imageReference"
)

// setBody is a Uniform set of three, with edits as in vmBody.
func setBody(edits ...string) string {
	return edit(located(`{"overprovision":false,"virtualMachineProfile":{
		"osProfile":{"computerNamePrefix":"x","adminUsername":"u","adminPassword":"hunter2","customData":"aGk="},
		"storageProfile":{"imageReference":{"id":%q}},
		"extensionProfile":{"extensions":[{"name":"h","properties":{"publisher":"Microsoft.ManagedServices","type":"ApplicationHealthLinux"}}]},
		"networkProfile":{"networkInterfaceConfigurations":[{"name":"n","properties":{"primary":true,"ipConfigurations":[
			{"name":"ip","properties":{"subnet":{"id":%q},"loadBalancerBackendAddressPools":[{"id":%q}]}}]}}]}}}`, version, subnet+"-wide", pool),
		append([]string{"sku", `{"name":"Standard_D2s_v5","capacity":3}`}, edits...)...)
}

func flexible(edits ...string) []string {
	return append([]string{"properties.orchestrationMode", `"Flexible"`, "properties.overprovision", "",
		"properties.platformFaultDomainCount", "1", model + ".networkProfile.networkApiVersion", `"2020-11-01"`}, edits...)
}

func withSet(t *testing.T, edits []string, test func(cloud)) {
	t.Helper()
	simulate(t, sandbox.Options{}, func(c cloud) {
		c.must("PUT", subnet+"-wide", `{"properties":{"addressPrefix":"10.1.0.0/28"}}`)
		c.must("PUT", version2, versionBody("good.vhd"))
		c.must("PUT", set, setBody(edits...))
		test(c)
	})
}

// instances lists "id:version" of a Uniform set, with "!" after one that is not healthy.
func (c cloud) instances() string {
	var all []string
	for _, vm := range c.get(set + "/virtualMachines?$expand=instanceView").Get("value").Array() {
		text := vm.Get("instanceId").String() + ":" + vm.Get(imageRef + ".exactVersion").String()[:1]
		if vm.Get("properties.instanceView.vmHealth.status.code").String() != "HealthState/healthy" {
			text += "!"
		}
		all = append(all, text)
	}
	return strings.Join(all, " ")
}

func (c cloud) capacity() int64 { return c.get(set).Get("sku.capacity").Int() }

func TestAManualSetChangesOnlyWhatItIsTold(t *testing.T) {
	withSet(t, []string{model + ".storageProfile.dataDisks", `[{"lun":0,"createOption":"Empty","diskSizeGB":4}]`}, func(c cloud) {
		first := c.get(set + "/virtualMachines/0")
		data := first.Get(dataDisks + ".0.managedDisk.id").String()
		c.want("growing the model's disk", c.send("PATCH", data, `{"properties":{"diskSizeGB":8}}`).code(), "NotFound")
		c.want("secrets", strings.Contains(c.get(set).Raw+first.Raw, "hunter2"), false)

		etag := c.get(set).Get("etag").String()
		c.must("PUT", set, c.get(set).Raw)
		c.want("etag after the same PUT", c.get(set).Get("etag"), etag)
		c.must("PATCH", set, edit(`{"sku":{"capacity":4}}`, modelImage, ref(version2)))
		c.want("a stale etag", c.send("PATCH", set, `{}`, "If-Match", etag).code(), "PreconditionFailed")
		c.want("instances", c.instances(), "0:1 1:1 2:1 3:2")
		c.want("latest", c.get(set+"/virtualMachines").Get("value.#.properties.latestModelApplied"), "[false,false,false,true]")
		c.want("custom data", c.Secrets(c.get(set+"/virtualMachines/3").Get("properties.vmId").String()), c.Secrets(first.Get("properties.vmId").String()))

		c.send("POST", set+"/manualupgrade", `{"instanceIds":["0"]}`)
		c.want("while upgrading", c.instances(), "0:2! 1:1 2:1 3:2")
		c.must("POST", set+"/delete", `{"instanceIds":["1"]}`)
		c.want("instances", c.instances(), "0:2 2:1 3:2")
		c.want("capacity", c.capacity(), 3)
		c.want("the data disk", c.get(set+"/virtualMachines/0").Get(dataDisks+".0.managedDisk.id"), data)
		c.want("disks", len(c.get(compute+"/disks").Get("value").Array()), 1)
		c.want("NICs", c.get(set+"/networkInterfaces").Get("value.#.properties.ipConfigurations.0.properties.privateIPAddress"), `["10.1.0.4","10.1.0.6","10.1.0.7"]`)

		c.must("PUT", set+"/virtualMachines/3", `{"properties":{"protectionPolicy":{"protectFromScaleIn":true}}}`)
		c.must("PATCH", set, `{"sku":{"capacity":2}}`)
		c.want("the newest that is not protected goes", c.instances(), "0:2 3:2")
		c.must("DELETE", set, "")
		c.want("disks", len(c.get(compute+"/disks").Get("value").Array()), 1)
	})
}

func TestAScaleSetRefuses(t *testing.T) {
	withSet(t, nil, func(c cloud) {
		c.must("PUT", compute+"/images/m", located(`{"hyperVGeneration":"V1","storageProfile":{"osDisk":{"osType":"Linux","osState":"Generalized","blobUri":%q}}}`, blobs+"good.vhd"))
		c.SetQuota(strings.TrimPrefix(sub, "/subscriptions/"), "", "cores", 12)
		for _, r := range []struct{ method, path, body, want string }{
			{"PATCH", set, edit(`{}`, modelImage, ref(compute+"/images/m")), "Image type"},
			{"PUT", set, setBody(modelImage, `{"publisher":"p","offer":"o","sku":"s"}`), "Image type"},
			{"PATCH", set, edit(`{}`, modelImage, ref(definition+"/versions/9.0.0")), "not available"},
			{"PATCH", set, `{"sku":{"capacity":6}}`, "quota"},
			{"PATCH", set, `{"sku":{"capacity":12}}`, "does not have enough capacity"},
			{"PATCH", set, `{"sku":{"capacity":101}}`, "placement group"},
			{"PATCH", set, `{"properties":{"upgradePolicy":{"automaticOSUpgradePolicy":{"enableAutomaticOSUpgrade":true}}}}`, "latest version"},
			{"PUT", set, setBody(model+".extensionProfile", "", "properties.automaticRepairsPolicy.enabled", "true"), "health probe"},
			{"PUT", set + "2", setBody(flexible("properties.overprovision", "false")...), "overprovision"},
			{"POST", set + "/delete", `{"instanceIds":["0","7"]}`, "not an active"},
			{"POST", set + "/delete", `{}`, "instanceIds"},
			{"GET", set + "/rollingUpgrades/latest", "", "not found"},
		} {
			if got := c.send(r.method, r.path, r.body).Get("error.message").String(); !strings.Contains(got, r.want) {
				t.Errorf("%s %s %.60s: %q; want %q", r.method, r.path, r.body, got, r.want)
			}
		}
		c.want("instances", c.instances(), "0:1 1:1 2:1")
	})
}

func TestUpgradeModesReimageByThemselves(t *testing.T) {
	withSet(t, []string{"properties.upgradePolicy.mode", `"Automatic"`}, func(c cloud) {
		c.must("PUT", set+"/virtualMachines/2", `{"properties":{"protectionPolicy":{"protectFromScaleSetActions":true}}}`)
		c.send("PATCH", set, edit(`{}`, modelImage, ref(version2)))
		c.want("instances", c.instances(), "0:2! 1:2! 2:1")
	})
	withSet(t, []string{"properties.upgradePolicy.mode", `"Rolling"`}, func(c cloud) {
		code := func() gjson.Result {
			return c.get(set + "/rollingUpgrades/latest").Get("properties.runningStatus.code")
		}
		c.must("PATCH", set, edit(`{}`, modelImage, ref(version2)))
		c.want("instances", c.instances(), "0:2! 1:1 2:1")
		c.want("state", code(), "RollingForward")
		c.want("another model", c.send("PATCH", set, edit(`{}`, modelImage, ref(version))).code(), "OperationNotAllowed")
		time.Sleep(10 * time.Minute)
		c.want("instances", c.instances(), "0:2 1:2 2:2")
		c.want("state", code(), "Completed")
	})
	withSet(t, []string{modelImage, ref(definition), "properties.upgradePolicy.automaticOSUpgradePolicy.enableAutomaticOSUpgrade", "true"}, func(c cloud) {
		c.must("PUT", definition+"/versions/3.0.0", versionBody("good.vhd"))
		time.Sleep(10 * time.Minute)
		c.want("instances", c.instances(), "0:3 1:3 2:3")
	})
}

func TestThePlatformTendsASet(t *testing.T) {
	withSet(t, []string{"properties.automaticRepairsPolicy.enabled", "true"}, func(c cloud) {
		c.must("PATCH", set, edit(`{}`, modelImage, ref(version2)))
		c.want("sickness", c.SetHealth(set+"/virtualMachines/1", false), nil)
		time.Sleep(9 * time.Minute)
		c.want("in the grace period", c.instances(), "0:1 1:1! 2:1")
		time.Sleep(5 * time.Minute)
		c.want("repaired", c.instances(), "0:1 2:1 3:2")

		c.must("PUT", autoscale, located(`{"targetResourceUri":%q,"profiles":[{"capacity":{"minimum":"4","default":"4","maximum":"5"}}]}`, set))
		time.Sleep(3 * time.Minute)
		c.want("capacity while disabled", c.capacity(), 3)
		c.must("PATCH", autoscale, `{"properties":{"enabled":true}}`)
		time.Sleep(3 * time.Minute)
		c.want("capacity", c.capacity(), 4)
		c.send("PATCH", set, `{"sku":{"capacity":7}}`)
		time.Sleep(3 * time.Minute)
		c.want("capacity", c.capacity(), 5)
	})
	withSet(t, []string{model + ".priority", `"Spot"`, model + ".evictionPolicy", `"Delete"`, "properties.spotRestorePolicy.enabled", "true"}, func(c cloud) {
		c.want("eviction", c.Evict(set+"/virtualMachines/0"), nil)
		c.want("capacity", c.capacity(), 2)
		time.Sleep(3 * time.Minute)
		c.want("restored", c.instances(), "1:1 2:1 3:1")
	})
	withSet(t, []string{"properties.overprovision", "true"}, func(c cloud) {
		c.want("with the extra", c.instances(), "0:1! 1:1 2:1 3:1")
		c.want("capacity", c.capacity(), 3)
		time.Sleep(2 * time.Minute)
		c.want("without it", c.instances(), "1:1 2:1 3:1")
	})
}

func TestFlexibleInstancesAreVMs(t *testing.T) {
	withSet(t, flexible(), func(c cloud) {
		members := c.get(compute + "/virtualMachines?$expand=instanceView&$filter=" + url.QueryEscape("'virtualMachineScaleSet/id' eq '"+set+"'"))
		c.want("healthy", strings.Count(members.Raw, "HealthState/healthy"), 3)
		c.want("the set's own list", c.get(set+"/virtualMachines").Get("value.#.properties"), "[]")
		c.want("instance view", c.send("GET", set+"/instanceView", "").code(), "BadRequest")
		c.must("DELETE", members.Get("value.0.id").String(), "")
		c.must("POST", set+"/delete", fmt.Sprintf(`{"instanceIds":[%q]}`, members.Get("value.1.name")))
		c.want("capacity", c.capacity(), 1)
		c.want("NICs", len(c.get(network+"/networkInterfaces").Get("value").Array()), 2+1)
		c.want("disks", len(c.get(compute+"/disks").Get("value").Array()), 1+1)
		c.must("PATCH", set, edit(`{}`, modelImage, ref(version2)))
		c.want("in place", c.send("POST", set+"/manualupgrade", fmt.Sprintf(`{"instanceIds":[%q]}`, members.Get("value.2.name"))).code(), "OperationNotAllowed")
	})
}

func TestAScaleSetTakesTwelveWritesAtOnce(t *testing.T) {
	simulate(t, sandbox.Options{Limits: true}, func(c cloud) {
		c.must("PUT", set, setBody("sku.capacity", "0"))
		time.Sleep(time.Minute)
		for range 12 {
			c.want("status", c.send("PATCH", set, `{}`).status, 200)
		}
		refused := c.send("POST", set+"/manualupgrade", `{"instanceIds":["0"]}`)
		c.want("status", refused.status, 429)
		c.want("Retry-After", refused.header.Get("Retry-After"), 15)
	})
}

func TestASetThatIsMadeAgainHasANewIdentity(t *testing.T) {
	withSet(t, nil, func(c cloud) {
		first := c.get(set).Get("properties")
		c.must("PUT", set, setBody("sku.capacity", "2", "properties.uniqueId", `"chosen"`))
		changed := c.get(set).Get("properties")
		c.must("DELETE", set, "")
		c.must("PUT", set, setBody())
		second := c.get(set).Get("properties")
		for _, key := range []string{"uniqueId", "timeCreated"} {
			was := first.Get(key).String()
			c.want(key+" is given", was != "", true)
			c.want(key+" after a change", changed.Get(key), was)
			c.want(key+" is new", second.Get(key).String() != was, true)
		}
	})
}
