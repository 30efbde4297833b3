package logfile

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"
)

func TestTheLogKeepsItsNewestLinesWithinTwoFiles(t *testing.T) {
	path := filepath.Join(t.TempDir(), "access.log")
	lost := 0
	synctest.Test(t, func(t *testing.T) {
		log := New(path, 9, func(lines int) { lost += lines })
		ctx, stop := context.WithCancel(t.Context())
		go log.Run(ctx)
		for i := 10; i < 20; i++ {
			time.Sleep(time.Second)
			fmt.Fprintln(log, i)
		}
		fmt.Fprintln(log, "too much at once")
		stop()
	})
	older, _ := os.ReadFile(path + ".1")
	newer, _ := os.ReadFile(path)
	if string(older) != "16\n17\n18\n" || string(newer) != "19\n" || lost != 1 {
		t.Errorf("the files hold %q and %q, and %d lines were lost", older, newer, lost)
	}
}
