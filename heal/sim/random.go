package sim

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// moves are what a random run is made of, each a few commands. Words in capitals are drawn anew, except that POD
// and CONTROLLER stay the same within a move. A move that is listed twice is twice as likely.
var moves = []string{
	"crash POD", "crash POD", "kill POD", "kill POD", "hang POD", "delete POD", "busy POD", "strand POD",
	"lose POD volume", "lose POD node", "lose POD disk", "lose POD data", "lose POD identity",
	"down POD", "down POD; PAUSE; up POD", "down POD; PAUSE; up POD", "kill shop-0; kill shop-1; kill shop-2; kill shop-3; kill shop-4",
	"disk POD DISK", "disk POD DISK; PAUSE; disk POD sound",

	"split POD", "split POD; PAUSE; mend", "split POD OTHER", "split POD CONTROLLER", "split POD OTHER CONTROLLER",
	"cut POD OTHER", "cut OTHER POD", "cut POD OTHER; cut POD OTHER", "cut POD CONTROLLER", "cut CONTROLLER POD",
	"cut heal-0 POD; cut heal-1 POD", "slow POD", "slow CONTROLLER",

	"stop CONTROLLER", "stop CONTROLLER; PAUSE; start CONTROLLER", "stop heal-0; stop heal-1; PAUSE; start heal-0; start heal-1",
	"lag CONTROLLER", "blind CONTROLLER", "blind heal-0; blind heal-1; PAUSE; see heal-0; see heal-1",
	"rollback COUNT", "forget", "stop heal-0; stop heal-1; rollback COUNT; start heal-0; start heal-1",
	"stop heal-0; stop heal-1; forget; start heal-0; start heal-1",
	"split POD; PAUSE; PAUSE; stop heal-0; stop heal-1; mend; split PRIMARY; rollback COUNT; start heal-0; start heal-1; PAUSE",
	"split POD; PAUSE; PAUSE; stop heal-0; stop heal-1; down PRIMARY; mend; rollback COUNT; start heal-0; start heal-1; PAUSE",

	"scale COUNT", "scale COUNT", "scale 0; PAUSE; scale COUNT", "switchover OTHER", "switchover OTHER", "update",
	"cordon POD", "cordon POD; PAUSE; delete POD", "pause all", "pause all; PAUSE; pause none", "pause changes",
	"restore", "restore; wait 1s; until supersede", "restore; PAUSE; split POD", "split POD; restore; wait 3s; PAUSE; mend",

	// Chance seldom lines these up: commits that only some standbys have, and then the loss of their primary.
	"cut POD OTHER; write; PAUSE; down POD",
	"cut POD OTHER; write; scale COUNT; until swap; split POD",
	"split POD; write; write; until confirm; PAUSE; down PRIMARY; mend",
	// Nor these: a failover that begins while standbys are being rebuilt, and a choice that is rolled back.
	"strand OTHER; strand OTHER; wait 26s; until clone; split PRIMARY; PAUSE; mend",
	"split PRIMARY; write; wait 2s; mend; until rewind; crash PRIMARY",
	"crash PRIMARY; until promote; stop heal-0; stop heal-1; split PRIMARY; rollback 1; start heal-0; start heal-1; PAUSE",
}

// awaited are the moments that a fault is aimed at.
var awaited = []string{"swap", "swap", "swap", "store", "fence", "promote", "promote", "follow", "confirm", "configure", "rewind", "clone", "handOver", "resume"}

// Run plays the random script of that seed: a cluster's birth, faults, their repair, and the recovery.
// The error is a *Violation.
func Run(seed uint64, detail Detail) (transcript string, err error) {
	w := &world{detail: detail}
	// The script draws from a source of its own, so that a replay, which draws nothing for it, goes the same way.
	author := &author{world: w, draw: rand.New(rand.NewPCG(seed, 2))}
	author.compose(seed)
	return w.transcript.String(), author.err
}

// author makes up a script as it runs, so that it can aim at whoever is the primary.
type author struct {
	*world
	draw *rand.Rand
	err  error
}

func (a *author) compose(seed uint64) {
	a.play(fmt.Sprintf("cluster %d %d", pick(a, 1, 2, 2, 3, 3, 3, 4, 5), seed))
	// Most runs let the cluster be born in peace, or faults would seldom meet a whole one.
	a.play(pick(a, "ready", "ready; rough", "ready; rough", "rough; PAUSE"))
	// A run with few kinds of fault repeats them, and so goes deeper than one with all.
	kinds := make([]string, 2+a.draw.IntN(5))
	for i := range kinds {
		kinds[i] = pick(a, moves...)
	}
	for range 2 + a.draw.IntN(9) {
		a.play(pick(a, kinds...))
		a.play(pick(a, "PAUSE", "PAUSE", "PAUSE", "write; PAUSE", "write", "PAUSE; mend", "PAUSE; repair; rough"))
	}
	a.play("repair; settle")
}

func pick[T any](a *author, among ...T) T { return among[a.draw.IntN(len(among))] }

func (a *author) play(move string) {
	var pod, controller string
	for command := range strings.SplitSeq(move, "; ") {
		if a.err != nil {
			return
		}
		if pod == "" && a.random != nil {
			pod, controller = pick(a, a.primary(), a.anyPod()), pick(a, a.controllers[:]...).name
		}
		words := strings.Fields(command)
		for i, word := range words {
			switch word {
			case "POD":
				words[i] = pod
			case "CONTROLLER":
				words[i] = controller
			case "PRIMARY":
				words[i] = a.primary()
			case "OTHER":
				words[i] = a.anyPod(pod)
			case "COUNT":
				words[i] = fmt.Sprint(1 + a.draw.IntN(maxPods))
			case "DISK":
				words[i] = pick(a, "full", "frozen", "failing")
			case "PAUSE":
				words[i] = a.interval()
			}
		}
		if a.err = a.do(strings.Join(words, " ")); strings.HasPrefix(words[0], "until ") && a.err == nil {
			a.err = a.do(a.upTo(pick(a, ms, 10*ms, 50*ms)))
		}
	}
}

func (a *author) primary() string {
	if pod := a.ledger.newest().Primary.Pod; pod != "" {
		return pod
	}
	return a.anyPod()
}

func (a *author) anyPod(except ...string) string {
	for {
		if p := pick(a, a.pods[:max(2, a.api.replicas)]...); !slices.Contains(except, p.name) {
			return p.name
		}
	}
}

// interval is a command that lets time pass: until a step begins, or for a moment, a timeout or much longer.
func (a *author) interval() string {
	if a.draw.IntN(2) == 0 {
		return "until " + pick(a, awaited...)
	}
	return a.upTo(pick(a, 20*ms, 300*ms, 300*ms, 2*failureTimeout, 2*failureTimeout, 2*failureTimeout, 4*failureTimeout, 2*rebuildAfter))
}

func (a *author) upTo(most time.Duration) string {
	return "wait " + time.Duration(a.draw.Int64N(int64(most))).Round(ms/10).String()
}
