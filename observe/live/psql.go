package live

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/term"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/util/exec"
	"k8s.io/streaming/pkg/httpstream"

	"github.com/pgkeel/pgkeel/policy/names"
)

// Primary is the pod that clients are routed to. Unlike the status, that is true the moment it changes.
func (c *Client) Primary(ctx context.Context, id names.Cluster) (string, error) {
	service, err := c.CoreV1().Services(id.Namespace).Get(ctx, id.ReadWrite(), metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return "", fmt.Errorf("no cluster %s is running", id)
	case err != nil:
		return "", err
	}
	if pod := service.Spec.Selector[names.LabelPod]; pod == id.Pod(names.Ordinal(pod)) {
		return pod, nil
	}
	return "", fmt.Errorf("%[1]s has no primary; pgkeel doctor %[1]s says why", id)
}

// Session is one run of psql, as the superuser, inside a database pod.
type Session struct {
	Cluster names.Cluster
	Pod     string
	Args    []string
	In, Out *os.File
	Err     io.Writer
}

// Psql runs the session, and returns psql's exit code. If both In and Out are terminals, psql gets one too.
func (c *Client) Psql(ctx context.Context, s Session) (code int, err error) {
	if s.Pod != s.Cluster.Pod(names.Ordinal(s.Pod)) {
		return 0, fmt.Errorf("%s is not an instance of %s", s.Pod, s.Cluster)
	}
	in, out := int(s.In.Fd()), int(s.Out.Fd())
	streams := remotecommand.StreamOptions{Stdin: s.In, Stdout: s.Out, Stderr: s.Err, Tty: term.IsTerminal(in) && term.IsTerminal(out)}
	executor, err := c.executor(s, streams.Tty)
	if err != nil {
		return 0, err
	}
	if streams.Tty {
		cooked, err := term.MakeRaw(in)
		if err != nil {
			return 0, err
		}
		defer func() { _ = term.Restore(in, cooked) }() // the terminal may have gone
		resized := make(chan os.Signal, 1)
		resized <- syscall.SIGWINCH
		signal.Notify(resized, syscall.SIGWINCH)
		defer func() { signal.Stop(resized); close(resized) }()
		streams.Stderr, streams.TerminalSizeQueue = nil, sizes{out, resized}
	}
	err = executor.StreamWithContext(ctx, streams)
	if exit, ended := errors.AsType[exec.CodeExitError](err); ended {
		return exit.Code, nil
	} else if err != nil {
		return 0, fmt.Errorf("psql in %s: %w", s.Pod, err)
	}
	return 0, nil
}

// executor speaks WebSocket, and SPDY to an API server or a proxy that does not.
func (c *Client) executor(s Session, terminal bool) (remotecommand.Executor, error) {
	url := c.CoreV1().RESTClient().Post().Namespace(s.Cluster.Namespace).Resource("pods").Name(s.Pod).SubResource("exec").
		VersionedParams(&corev1.PodExecOptions{
			Container: names.Container, Stdin: true, Stdout: true, Stderr: !terminal, TTY: terminal,
			// The pod's environment leads to the socket. What is typed must not stay behind in it.
			Command: append([]string{"psql", "--set=HISTFILE=/dev/null"}, s.Args...),
		}, scheme.ParameterCodec).URL()
	webSocket, err1 := remotecommand.NewWebSocketExecutor(c.config, "GET", url.String())
	spdy, err2 := remotecommand.NewSPDYExecutor(c.config, "POST", url)
	if err := errors.Join(err1, err2); err != nil {
		return nil, err
	}
	return remotecommand.NewFallbackExecutor(webSocket, spdy, func(err error) bool {
		return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
	})
}

// sizes tells the pod's terminal of each size that the person's has.
type sizes struct {
	terminal int
	resized  <-chan os.Signal
}

func (s sizes) Next() *remotecommand.TerminalSize {
	for range s.resized {
		if width, height, err := term.GetSize(s.terminal); err == nil {
			return &remotecommand.TerminalSize{Width: uint16(width), Height: uint16(height)}
		}
	}
	return nil
}
