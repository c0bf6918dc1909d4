package client

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pgkeel/pgkeel/policy/admit"
	"github.com/pgkeel/pgkeel/policy/names"
)

// pick finds the clusters that people mean: "prod/shop", "shop" where only one has that name, or "prod/" for
// a namespace. No words mean all.
func pick(words []string, known []names.Cluster) ([]names.Cluster, error) {
	if len(words) == 0 {
		return known, nil
	}
	picked := map[names.Cluster]bool{}
	for _, word := range words {
		found := slices.DeleteFunc(slices.Clone(known), func(id names.Cluster) bool {
			return word != id.String() && word != id.Name && word != id.Namespace+"/"
		})
		switch {
		case len(found) == 0:
			return nil, unknownCluster{word, known}
		case len(found) > 1 && !strings.HasSuffix(word, "/"):
			return nil, fmt.Errorf("%s could be %s or %s; give its namespace too", word, found[0], found[1])
		}
		for _, id := range found {
			picked[id] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(known), func(id names.Cluster) bool { return !picked[id] }), nil
}

// pickOne is pick for the commands that change something, to which a namespace is no shorthand.
func pickOne(word string, known []names.Cluster) (names.Cluster, error) {
	if strings.HasSuffix(word, "/") {
		return names.Cluster{}, fmt.Errorf("%s is a namespace; name one cluster", word)
	}
	found, err := pick([]string{word}, known)
	if err != nil {
		return names.Cluster{}, err
	}
	return found[0], nil
}

type unknownCluster struct {
	word  string
	known []names.Cluster
}

func (u unknownCluster) Error() string {
	var spellings []string
	for _, id := range u.known {
		spellings = append(spellings, id.String(), id.Name, id.Namespace+"/")
	}
	if slices.Contains(spellings, u.word+"/") {
		return fmt.Sprintf("there is no cluster %[1]s; for the namespace, write %[1]s/", u.word)
	}
	return "there is no cluster " + u.word + admit.Suggest(u.word, spellings)
}
