package main

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// target is something to call.
type target struct {
	name, url, tool, key string
	keys                 []string // if any, calls take these in turn; each is as long as key
	pids                 []int
	settle               func(context.Context) error
}

// peer is a gateway that the user started.
type peer struct {
	target
	era string // empty for both
}

func parsePeer(s string) (peer, error) {
	parts := strings.Split(s, ",")
	u, err := url.Parse(parts[0])
	if err != nil {
		return peer{}, err
	}
	if u.Scheme != "http" || !onLoopback(u.Host) {
		return peer{}, errors.New("give an http URL with a port, on loopback")
	}
	p := peer{target: target{name: u.Host, url: parts[0], tool: "read"}}
	var pid string
	settings := map[string]*string{"name": &p.name, "tool": &p.tool, "era": &p.era, "key": &p.key, "pid": &pid}
	for _, part := range parts[1:] {
		name, value, _ := strings.Cut(part, "=")
		if settings[name] == nil {
			return p, fmt.Errorf("unknown setting %q", name)
		}
		*settings[name] = value
	}
	if pid != "" {
		p.pids = make([]int, 1)
		p.pids[0], err = strconv.Atoi(pid)
	}
	return p, err
}

func onLoopback(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	ip, _ := netip.ParseAddr(host)
	return ip.IsLoopback() || host == "localhost"
}

// lab is the processes that a run starts.
type lab struct {
	dir, self              string
	processes              []*exec.Cmd
	echo, nginx, gatehouse target
}

func startLab(ctx context.Context, o *options, steps ...func(*lab, context.Context, *options) error) (_ *lab, err error) {
	// Not the temporary folder, which may be memory, where fsync is free.
	cache, err := os.UserCacheDir()
	if err == nil {
		err = os.MkdirAll(cache, 0o700)
	}
	l := new(lab)
	if err == nil {
		l.dir, err = os.MkdirTemp(cache, "gatehouse-bench-")
	}
	if err == nil {
		l.self, err = os.Executable()
	}
	for _, start := range steps {
		if err == nil {
			err = start(l, ctx, o)
		}
	}
	if err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

func (l *lab) close() {
	for _, cmd := range slices.Backward(l.processes) {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_ = cmd.Wait()
	}
	_ = os.RemoveAll(l.dir)
}

// start runs a program, and returns its pid and its output.
func (l *lab) start(program string, args ...string) (int, *bufio.Reader, error) {
	cmd := exec.Command(program, args...)
	cmd.Stderr = os.Stderr
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return 0, nil, fmt.Errorf("start %s: %w", program, err)
	}
	l.processes = append(l.processes, cmd)
	return cmd.Process.Pid, bufio.NewReader(out), nil
}

func (l *lab) startEcho(_ context.Context, o *options) error {
	l.echo = target{name: "echo, direct", url: "http://" + o.echoAddr, tool: "read"}
	// A gateway that lists its servers as it starts needed the echo server before now.
	if running, err := net.Dial("tcp", o.echoAddr); err == nil {
		return running.Close()
	}
	_, out, err := l.start(l.self, "echo", "http", o.echoAddr)
	if err != nil {
		return err
	}
	addr, err := out.ReadString('\n')
	l.echo.url = "http://" + strings.TrimSpace(addr)
	return err
}

// nginx gets buffers that hold any message, and connections that never expire.
const nginxConfig = `daemon off; worker_processes auto; pid nginx.pid; error_log stderr;
events { worker_connections 4096; }
http {
  access_log off; keepalive_requests 1000000000;
  client_max_body_size 0; client_body_buffer_size 16m; proxy_buffer_size 128k; proxy_buffers 128 128k;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  upstream echo { server %s; keepalive 512; keepalive_requests 1000000000; }
  server {
    listen %s reuseport;
    location / { proxy_pass http://echo; proxy_http_version 1.1; proxy_set_header Connection ""; }
  }
}`

func (l *lab) startNginx(ctx context.Context, _ *options) error {
	program, err := exec.LookPath("nginx")
	if err != nil {
		if program, err = exec.LookPath("/usr/sbin/nginx"); err != nil {
			return errors.New("nginx is not installed; on Debian: apt-get install nginx-light")
		}
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	addr, dir := free.Addr().String(), filepath.Join(l.dir, "nginx")
	config := fmt.Sprintf(nginxConfig, strings.TrimPrefix(l.echo.url, "http://"), addr)
	if os.Geteuid() == 0 {
		config = "user root root; " + config // builds differ in whom they become, and that user may not exist
	}
	if err := errors.Join(free.Close(), os.Mkdir(dir, 0o700), os.WriteFile(filepath.Join(dir, "nginx.conf"), []byte(config), 0o600)); err != nil {
		return err
	}
	master, _, err := l.start(program, "-p", dir, "-c", "nginx.conf", "-e", "stderr")
	if err != nil {
		return err
	}
	l.nginx = target{name: "nginx", url: "http://" + addr, tool: "read"}
	if err := await(ctx, l.nginx.url, "", http.StatusMethodNotAllowed); err != nil {
		return err
	}
	time.Sleep(100 * time.Millisecond) // for the last of the workers
	workers, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", master))
	for word := range strings.FieldsSeq(string(workers)) {
		pid, _ := strconv.Atoi(word)
		l.nginx.pids = append(l.nginx.pids, pid)
	}
	return err
}

const (
	gatehouseConfig = `listen = "127.0.0.1:0"
data_dir = "data"
role "echo" {
  allow "*" {}
}
user "bench" {
  admin = true
  roles = ["echo"]
  key   = %q
  attributes = { order_ids = ["A-1", "A-2", "A-3"] }
}
` + orderRules
	serverConfig = `server %q {
  %s
  tool "*" { risk = "read" }
  tool "write" { risk = "write" }
}
`
)

func (l *lab) startGatehouse(ctx context.Context, o *options) error {
	var servers []byte
	for _, era := range []string{modern, legacy} {
		servers = fmt.Appendf(servers, serverConfig, "http-"+era, fmt.Sprintf("url = %q", l.echo.url+"/"+era))
		servers = fmt.Appendf(servers, serverConfig, "stdio-"+era, fmt.Sprintf(`command = [%q, "echo", "stdio", %q]`, l.self, era))
	}
	return l.serve(ctx, o, string(servers))
}

// build sets o.binary, unless it is set.
func (l *lab) build(ctx context.Context, o *options) error {
	if o.binary != "" {
		return nil
	}
	o.binary = filepath.Join(l.dir, "gatehouse")
	if out, err := exec.CommandContext(ctx, "go", "build", "-o", o.binary, "gatehouse/cmd/gatehouse").CombinedOutput(); err != nil {
		return fmt.Errorf("build gatehouse: %w\n%s", err, out)
	}
	return nil
}

// serve starts Gatehouse with the server blocks.
func (l *lab) serve(ctx context.Context, o *options, servers string) error {
	if err := l.build(ctx, o); err != nil {
		return err
	}
	key := rand.Text()
	config := append(fmt.Appendf(nil, gatehouseConfig, key), servers...)
	path := filepath.Join(l.dir, "gatehouse.hcl")
	if err := os.WriteFile(path, config, 0o600); err != nil {
		return err
	}
	pid, out, err := l.start(o.binary, "serve", "--json", "--config", path)
	if err != nil {
		return err
	}
	var started struct{ URL string }
	if err := json.NewDecoder(out).Decode(&started); err != nil {
		return fmt.Errorf("start gatehouse: %w", err)
	}
	// Reading the audit log makes the gateway index all that it has recorded.
	settle := func(ctx context.Context) error {
		return await(ctx, started.URL+"/api/audit?limit=1", key, http.StatusOK)
	}
	l.gatehouse = target{url: started.URL + "/mcp", key: key, pids: []int{pid}, settle: settle}
	return await(ctx, started.URL+"/readyz", "", http.StatusOK)
}

// await gets a URL until it answers with the status.
func await(ctx context.Context, url, key string, status int) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	req.Header.Set("Authorization", "Bearer "+key)
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		if res, err := http.DefaultClient.Do(req); err == nil && res.Body.Close() == nil && res.StatusCode == status {
			return nil
		}
	}
	return fmt.Errorf("%s did not answer %d", url, status)
}

// series returns what to measure under one load.
func (l *lab) series(o *options, ld load) []*series {
	direct, proxied := l.echo, l.nginx
	direct.url, proxied.url = direct.url+"/"+ld.era, proxied.url+"/"+ld.era
	nginx := &series{target: proxied, load: ld}
	nginx.nginx = nginx
	all := []*series{{target: direct, load: ld, nginx: nginx}, nginx}
	for _, upstream := range o.upstreams {
		for _, tool := range o.tools {
			t := l.gatehouse
			t.name, t.tool = fmt.Sprintf("gatehouse, %s, %s", upstream, tool), fmt.Sprintf("%s-%s__%s", upstream, ld.era, tool)
			all = append(all, &series{target: t, load: ld, nginx: nginx})
		}
	}
	for _, p := range o.peers {
		if p.era == "" || p.era == ld.era {
			all = append(all, &series{target: p.target, load: ld, nginx: nginx})
		}
	}
	return all
}
