//go:build linux

package backup

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// tick is the unit of the times in /proc.
const tick = 10 * time.Millisecond

// cpuTime is what this process and all its descendants have used: the tool, PostgreSQL and the store. Unlike the
// clock, it changes little on a busy machine.
func cpuTime() time.Duration {
	children, used := map[string][]string{}, map[string]time.Duration{}
	files, _ := filepath.Glob("/proc/[0-9]*/stat") // the pattern is valid
	for _, file := range files {
		stat, err := os.ReadFile(file)
		if err != nil {
			continue // it has ended
		}
		pid, fields := filepath.Base(filepath.Dir(file)), strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
		children[fields[1]] = append(children[fields[1]], pid)
		for _, field := range fields[11:15] { // its own, and that of the children that it has waited for
			ticks, _ := strconv.Atoi(field)
			used[pid] += time.Duration(ticks) * tick
		}
	}
	var total time.Duration
	for family := []string{strconv.Itoa(os.Getpid())}; len(family) > 0; family = append(family[1:], children[family[0]]...) {
		total += used[family[0]]
	}
	return total
}
