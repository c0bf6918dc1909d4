package admit

import (
	"reflect"
	"slices"
	"strings"
)

const unknownField = "unknown field"

// maxWord is the length beyond which nothing is a slip for anything.
const maxWord = 128

// foreign are the words that people bring from other operators, and ours for each.
var foreign = map[string]string{
	"replicas": "instances", "numberOfInstances": "instances", "imageName": "image", "postgresql": "postgres", "pg_hba": "hba",
	"storageClass": "class", "storageClassName": "class", "walStorage": "wal", "cron": "schedule", "duration": "length",
	"destinationPath": "url", "bucket": "url", "endpointURL": "endpoint", "endpointCA": "ca", "s3Credentials": "credentials",
	"retentionPolicy": "keep", "retention": "keep", "targetTime": "time", "targetLSN": "lsn", "targetName": "point",
	"enableSuperuserAccess": "superuser", "users": "roles", "passwordSecret": "password", "inRoles": "memberOf",
	"secretName": "secret", "postInitSQL": "initSQL", "shared_preload_libraries": "preload", "pgbouncer": "pooler", "poolMode": "mode",
}

// Suggest is a clause that offers the candidate which the word is a slip for, or "" if none is close.
func Suggest(word string, candidates []string) string {
	if len(word) > maxWord {
		return ""
	}
	best, least := "", min(len(word)/4, 2)+1
	for _, candidate := range candidates {
		if max(len(word)-len(candidate), len(candidate)-len(word)) >= least {
			continue
		}
		if d := distance(strings.ToLower(word), strings.ToLower(candidate)); d < least {
			best, least = candidate, d
		}
	}
	return didYouMean(best)
}

func didYouMean(word string) string {
	if word == "" {
		return ""
	}
	return "; did you mean " + word + "?"
}

// distance counts the letters that are added, dropped, replaced or swapped with the next.
func distance(a, b string) int {
	older, old, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		older, old, row = old, row, older
		row[0] = i + 1
		for j := range len(b) {
			switch row[j+1] = min(old[j], old[j+1], row[j]) + 1; {
			case a[i] == b[j]:
				row[j+1] = old[j]
			case i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j]:
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
	}
	return row[len(b)]
}

// suggest adds to each unknown field the one that was meant: a neighbour that is spelled alike, or else the
// nearest of that name, as after a slip in the indentation.
func (e Errors) suggest(root reflect.Type) {
	for i, fault := range e {
		if fault.Message != unknownField {
			continue
		}
		parent, key := fault.Field[:len(fault.Field)-1], fault.Field[len(fault.Field)-1]
		if ours, ok := foreign[key]; ok {
			key = ours
		}
		neighbours, _ := fieldsOf(typeAt(root, parent))
		hint := Suggest(key, neighbours)
		for n := len(parent); n >= 0 && hint == ""; n-- {
			hint = didYouMean(search(typeAt(root, parent[:n]), parent[:n], key).String())
		}
		e[i].Message += hint
	}
}

// typeAt follows a path that decoding has followed before.
func typeAt(t reflect.Type, at Path) reflect.Type {
	for _, key := range at {
		if names, types := fieldsOf(t); len(names) > 0 {
			t = types[slices.Index(names, key)]
		} else {
			t = indirect(t.Elem())
		}
	}
	return t
}

// search finds a field in a struct, or in a struct that is one of its fields.
func search(t reflect.Type, at Path, key string) Path {
	names, types := fieldsOf(t)
	if slices.Contains(names, key) {
		return at.child(key)
	}
	for i, name := range names {
		if below, _ := fieldsOf(types[i]); name != "status" && slices.Contains(below, key) {
			return at.child(name, key)
		}
	}
	return nil
}

// fieldsOf lists a struct's fields as documents name them. Other types have none.
func fieldsOf(t reflect.Type) (names []string, types []reflect.Type) {
	if t.Kind() != reflect.Struct {
		return nil, nil
	}
	for field := range t.Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			names, types = append(names, name), append(types, indirect(field.Type))
		} else if field.Anonymous {
			moreNames, moreTypes := fieldsOf(field.Type)
			names, types = append(names, moreNames...), append(types, moreTypes...)
		}
	}
	return names, types
}

func indirect(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}
