package bench

import (
	"fmt"
	"html"
	"strings"
	"time"
)

// The chart's measures, in pixels.
const (
	margin      = 20
	labelWidth  = 160
	longestBar  = 250
	panelWidth  = longestBar + 80
	headerDepth = 92
	barHeight   = 16
	rowHeight   = 2*barHeight + 18
)

var styles = map[string]struct{ title, colour string }{
	Pgkeel:  {"pgkeel", "#0969da"},
	Patroni: {"Patroni", "#afb8c1"},
}

var panelTitles = map[Load]string{Idle: "Idle", Pgbench: "Under pgbench"}

type canvas struct{ strings.Builder }

func (c *canvas) text(x, y float64, attributes, text string) {
	fmt.Fprintf(c, `<text x="%.1f" y="%.1f" %s>%s</text>`+"\n", x, y, attributes, html.EscapeString(text))
}

func (c *canvas) bar(x, y, width float64, colour string) {
	fmt.Fprintf(c, `<rect x="%.1f" y="%.1f" width="%.1f" height="%d" rx="2" fill="%s"/>`+"\n", x, y, width, barHeight-2, colour)
}

// SVG is a bar chart of the medians, with a panel for each load and one linear scale for all.
func (r *Report) SVG() string {
	width, height := 2*margin+labelWidth+len(r.Loads)*panelWidth, headerDepth+len(r.Faults)*rowHeight
	var c canvas
	fmt.Fprintf(&c, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" `+
		`font-family="Helvetica, Arial, sans-serif" font-size="13" fill="#1f2328">`+"\n", width, height)
	c.WriteString(`<rect width="100%" height="100%" rx="6" fill="#fff"/>` + "\n")
	c.text(margin, 30, `font-size="16" font-weight="bold"`, "Median time without commits (shorter is better)")
	for i, system := range r.Systems {
		x := float64(margin + i*90)
		c.bar(x, 42, barHeight-2, styles[system].colour)
		c.text(x+20, 54, `fill="#59636e"`, styles[system].title)
	}
	for row, fault := range r.Faults {
		c.text(margin+labelWidth-12, float64(headerDepth+row*rowHeight+barHeight+3), `text-anchor="end"`, fault.Title)
	}
	for i, load := range r.Loads {
		r.panel(&c, float64(margin+labelWidth+i*panelWidth), load)
	}
	return c.String() + "</svg>\n"
}

func (r *Report) panel(c *canvas, left float64, load Load) {
	var longest time.Duration
	for _, sample := range r.Samples {
		longest = max(longest, sample.Gap)
	}
	c.text(left, headerDepth-12, `font-weight="bold"`, panelTitles[load])
	for row, fault := range r.Faults {
		for i, system := range r.Systems {
			s := r.series(system, fault, load)
			if len(s) == 0 {
				continue
			}
			top, length := float64(headerDepth+row*rowHeight+i*barHeight), longestBar*s.median().Seconds()/longest.Seconds()
			c.bar(left, top, length, styles[system].colour)
			c.text(left+length+6, top+11, `font-size="12"`, seconds(s.median()))
		}
	}
}
