package bench

import (
	"encoding/xml"
	"slices"
	"strings"
	"testing"
	"time"
)

func report(gaps map[string][]int) *Report {
	r := &Report{Plan: Plan{Systems: []string{Pgkeel, Patroni}, Faults: Faults, Loads: []Load{Idle}, Runs: 3}}
	for system, milliseconds := range gaps {
		for i, gap := range milliseconds {
			r.Samples = append(r.Samples, Sample{System: system, Fault: "kill", Load: Idle, Gap: time.Duration(gap) * time.Millisecond, Lost: i})
		}
	}
	return r
}

func TestTableJudgesMedians(t *testing.T) {
	for want, gaps := range map[string]map[string][]int{
		"0.20 s | 0.90 s | 3 | 1.20 s | 1.40 s | 1 | 6.0x | 0.3 s: met | 7x: **missed** |":  {Pgkeel: {900, 100, 200}, Patroni: {1000, 1400}},
		"0.40 s | 0.40 s | 0 | 4.00 s | 4.00 s | 0 | 10.0x | 0.3 s: **missed** | 7x: met |": {Pgkeel: {400}, Patroni: {4000}},
		"0.10 s | 0.10 s | 0 | - | - | - | - | 0.3 s: met | - |":                            {Pgkeel: {100}},
	} {
		if got := report(gaps).Markdown(); !strings.Contains(got, "| Postmaster killed | idle | "+want+"\n") {
			t.Errorf("no row %q in\n%s", want, got)
		}
	}
}

func TestChartIsToScale(t *testing.T) {
	var chart struct {
		Bars []struct {
			Width string `xml:"width,attr"`
		} `xml:"rect"`
		Texts []string `xml:"text"`
	}
	if err := xml.Unmarshal([]byte(report(map[string][]int{Pgkeel: {200}, Patroni: {2000}}).SVG()), &chart); err != nil {
		t.Fatal(err)
	}
	if bars := chart.Bars[len(chart.Bars)-2:]; bars[0].Width != "25.0" || bars[1].Width != "250.0" {
		t.Errorf("bars are %v", bars)
	}
	if !slices.Contains(chart.Texts, "0.20 s") || !slices.Contains(chart.Texts, "Primary's pod deleted") {
		t.Errorf("texts are %q", chart.Texts)
	}
}
