package main

import (
	"encoding/json"
	"errors"

	"github.com/imgsync/imgsync/manifests"
	"github.com/imgsync/imgsync/pipeline"
)

// failure is what every command adds to its JSON when it cannot give its result.
type failure struct {
	OK       bool               `json:"ok"`
	Error    string             `json:"error"`
	Problems []pipeline.Finding `json:"problems"`
}

func newFailure(err error) failure {
	f := failure{Error: err.Error(), Problems: []pipeline.Finding{{Message: err.Error()}}}
	if problems := (manifests.Problems)(nil); errors.As(err, &problems) {
		f.Problems = nil
		for _, p := range problems {
			f.Problems = append(f.Problems, pipeline.Finding{Message: p.String()})
		}
	}
	return f
}

// emptyResult has a command's fields with nothing in them.
func emptyResult(command string) any {
	switch command {
	case "plan":
		return pipeline.EmptyPlan()
	case "status":
		return pipeline.EmptyStatus()
	case "verify":
		return pipeline.EmptyVerification()
	case "doctor":
		return pipeline.EmptyCheckup()
	case "gc":
		return pipeline.EmptyCollected()
	case "unlock":
		return pipeline.EmptyUnlocked()
	case "abandon":
		return pipeline.EmptyAbandoned()
	case "pause", "resume":
		return pipeline.EmptySwitched()
	case "history":
		return pipeline.EmptyHistory()
	case "sync", "replicate", "rollout", "publish", "promote", "rollback", "revoke":
		return &pipeline.Result{Targets: []pipeline.TargetResult{}}
	}
	return struct{}{}
}

// showFailure keeps each command's fields in its JSON, so that a script needs one parser.
func (a *app) showFailure(command string, asJSON bool, cause error) {
	if a.ui.Error(cause); !asJSON {
		return
	}
	fields, err := mergeFields(emptyResult(command), newFailure(cause))
	if err == nil {
		err = a.ui.JSON(fields)
	}
	if err != nil {
		a.ui.Error(err)
	}
}

// mergeFields makes one JSON object of several. Of two namesakes the later wins.
func mergeFields(objects ...any) (fields map[string]any, err error) {
	for _, object := range objects {
		text, err := json.Marshal(object)
		if err == nil {
			err = json.Unmarshal(text, &fields)
		}
		if err != nil {
			return nil, err
		}
	}
	return fields, nil
}
