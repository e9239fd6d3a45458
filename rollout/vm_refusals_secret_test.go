package rollout

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/imgsync/imgsync/internal/sandbox/estate"
)

const madeUpToken = "eyJhbGciOiJSUzI1NiJ9.eyJSZWdpc3RyYXRpb25JZCI6Im1hZGUtdXAifQ.bWFkZS11cA"

func TestPlanRefusesASecretThatARebuildNeeds(t *testing.T) {
	script := base64.StdEncoding.EncodeToString([]byte("#!/bin/sh\n./join --password hunter2\n"))
	runRefusals(t, map[string]refusalCase{
		"token in an extension": {want: []string{"extension join (settings.pool.registrationInfoToken)"}, cause: func(w *world) {
			settings := object{"pool": object{"registrationInfoToken": madeUpToken}}
			w.extend("join", "Microsoft.Powershell", "DSC", object{"settings": settings})
		}},
		"password in user data": {spec: estate.ClusterSpec{EditVM: vmSetting("properties.userData", script)},
			want: []string{"password", "its user data"}},
		"password in a tag": {spec: estate.ClusterSpec{Tags: map[string]string{"dbPassword": "hunter2"}},
			want: []string{"tags.dbPassword"}},
	})
}

func TestTheRefusalShowsNoSecret(t *testing.T) {
	inWorld(t, func(w *world) {
		w.build(estate.ClusterSpec{Size: 1, Tags: map[string]string{"join": madeUpToken}})
		problems := strings.Join(w.observe(w.publish("1.0.0", "app")).Problems, "\n")
		if !strings.Contains(problems, "tags.join") || strings.Contains(problems, "eyJ") {
			t.Errorf("problems: %s", problems)
		}
	})
}
