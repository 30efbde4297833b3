package explain_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

type browser struct {
	site
	ctx context.Context
}

func (s site) browse() browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(testenv.Need(s, "chromium")), chromedp.NoSandbox,
		chromedp.WSURLReadTimeout(testenv.Patience), chromedp.Flag("no-zygote",
			true), chromedp.Flag("disable-gpu", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.ModifyCmdFunc(func(cmd *exec.Cmd) {
			cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		}))
	ctx, release := chromedp.NewExecAllocator(context.Background(), options...)
	s.Cleanup(release)
	ctx, closeTab := chromedp.NewContext(ctx)
	s.Cleanup(closeTab)
	b := browser{s, ctx}
	b.do(chromedp.Navigate("about:blank"))
	return b
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	b.check(chromedp.Do(b.ctx, steps...))
}

func (b browser) await(condition string) {
	b.Helper()
	testenv.Eventually(b, condition, func() error {
		holds, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool]("Boolean("+condition+")"))
		if err == nil && !holds {
			text, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.body.innerText"))
			err = fmt.Errorf("the page says\n%s", text)
		}
		return err
	})
}

func (b browser) awaitText(selector, text string) {
	b.Helper()
	b.await(fmt.Sprintf("[...document.querySelectorAll(%q)].some(e => e.textContent.includes(%q))", selector, text))
}

// look switches to a colour scheme, and saves a screenshot if EVENKEEL_SCREENSHOTS names a directory.
func (b browser) look(name, scheme string) {
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	b.check(err)
	b.await(fmt.Sprintf("(getComputedStyle(document.body).backgroundColor == 'rgb(255, 255, 255)') == %t",
		scheme == "light"))
	if dir := os.Getenv("EVENKEEL_SCREENSHOTS"); dir != "" {
		image, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
		b.check(err)
		b.check(os.WriteFile(filepath.Join(dir, name+"-"+scheme+".png"), image, 0o644))
	}
}

// run runs a script in the page.
func (b browser) run(script string, args ...any) {
	b.Helper()
	_, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool]("{"+fmt.Sprintf(script, args...)+"}; true"))
	b.check(err)
}

// expect checks a condition once, for what must not merely become true later.
func (b browser) expect(condition string) {
	b.Helper()
	holds, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool]("Boolean("+condition+")"))
	b.check(err)
	if !holds {
		text, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.body.innerText"))
		b.Fatalf("not so: %s\nthe page says\n%s", condition, text)
	}
}

// open loads a page, and gives later scripts $, $$ and inSight.
func (b browser) open(address string) {
	b.Helper()
	b.do(chromedp.Navigate(address))
	b.addShorthands()
}

func (b browser) addShorthands() {
	b.run(`window.$ = (selector) => document.querySelector(selector);
		window.$$ = (selector) => [...document.querySelectorAll(selector)];
		window.inSight = (element) => {
			const box = element.getBoundingClientRect();
			return box.height > 0 && box.top >= 0 && box.left >= 0 &&
				box.bottom <= innerHeight && box.right <= innerWidth;
		}`)
}

// atBothWidths runs a test in the window of a desktop, and then in that of a phone.
func (b browser) atBothWidths(name string, test func(browser)) {
	for _, width := range []int64{1280, 390} {
		b.Run(fmt.Sprintf("%s at %d px", name, width), func(t *testing.T) {
			b := b
			b.T = t
			b.do(chromedp.EmulateViewport(width, 700))
			test(b)
		})
	}
}
