// Search ranks documents for a query, from an inverted index that it keeps in memory.
package main

import (
	"cmp"
	"encoding/json"
	"log"
	"math/rand"
	"net/http"
	"slices"
	"strings"
)

const documents = 12_000

var words = strings.Fields(`red blue green black white small large light heavy wooden steel
	cotton leather glass chair table lamp shelf desk sofa bed rug mirror clock`)

type hit struct {
	Document int     `json:"document"`
	Score    float64 `json:"score"`
}

type index map[string][]hit

func newIndex() index {
	random := rand.New(rand.NewSource(1))
	postings := index{}
	for document := range documents {
		for range 3 {
			word := words[random.Intn(len(words))]
			postings[word] = append(postings[word], hit{document, random.Float64()})
		}
	}
	return postings
}

func (postings index) search(query string) []hit {
	scores := map[int]float64{}
	for _, word := range strings.Fields(query) {
		for _, found := range postings[word] {
			scores[found.Document] += found.Score
		}
	}
	hits := []hit{}
	for document, score := range scores {
		hits = append(hits, hit{document, score})
	}
	slices.SortFunc(hits, func(a, b hit) int { return cmp.Compare(b.Score, a.Score) })
	return hits[:min(len(hits), 20)]
}

func main() {
	postings := newIndex()
	http.HandleFunc("/healthz", func(http.ResponseWriter, *http.Request) {})
	http.HandleFunc("/search", func(response http.ResponseWriter, request *http.Request) {
		response.Header().Set("Content-Type", "application/json")
		json.NewEncoder(response).Encode(postings.search(request.FormValue("q")))
	})
	log.Fatal(http.ListenAndServe(":8080", nil))
}
