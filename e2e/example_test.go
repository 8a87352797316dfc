package e2e

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"
)

// startShop runs the server of the support-desk example, and returns its URL.
func startShop(t *testing.T, args ...string) (url string, stop func()) {
	cmd := exec.Command(filepath.Join(filepath.Dir(binary), "shop"), args...)
	out := must(cmd.StdoutPipe())
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	stop = func() { _ = cmd.Process.Kill(); _ = cmd.Wait() }
	t.Cleanup(stop)
	return strings.TrimSpace(must(bufio.NewReader(out).ReadString('\n'))), stop
}

// supportDesk serves the example's config as it is, and returns a key for each of its users.
func supportDesk(t *testing.T, shop string) (g *gateway, ana, lee string) {
	g = newGateway(t)
	g.env = append(g.env, "SHOP_URL="+shop, "APPROVAL_WAIT=0s")
	g.configure(string(must(os.ReadFile("../examples/support-desk/gatehouse.hcl"))))
	g.start()
	return g, strings.TrimSpace(g.run("key", "create", "ana")), strings.TrimSpace(g.run("key", "create", "lee"))
}

func TestTheSupportDeskExample(t *testing.T) {
	t.Parallel()
	shop, stopShop := startShop(t, "-listen", "127.0.0.1:0")
	g, anaKey, leeKey := supportDesk(t, shop)
	ana, lee := g.client(t, legacy, "", withKey(anaKey)), g.client(t, modern, "", withKey(leeKey))
	contains(t, g.run("check"), "its tests pass (4)")
	contains(t, ana.do("tools/list", "").Raw, "Returns one order")

	const mail = `{"to":["accounts@example.com"],"body":"hello"}`
	equal(t, "mail before anything was read", ana.call("shop__send_email", mail).text(), "Sent to 1.")
	for _, refused := range [][4]string{
		{"shop__get_order", `{"order_id":1}`, "invalid_arguments", "want string"},
		{"shop__get_order", `{"order_id":"B-7"}`, "forbidden", "'A-1', 'A-2'"},
		{"shop__refund", `{"order_id":"A-1","amount":900}`, "forbidden", "Refunds stop at 500"},
		{"shop__refund", `{"order_id":"B-7","amount":1}`, "forbidden", "not this customer's"},
		{"shop__send_email", `{"to":["a@example.com","b@example.com.test"],"body":""}`, "forbidden", "only to example.com"},
		{"shop__add_note", `{"order_id":"A-1","text":"[REDACTED:email]"}`, "forbidden", "destroy"},
	} {
		r := ana.call(refused[0], refused[1])
		equal(t, refused[1], r.denial(), refused[2])
		contains(t, r.text(), refused[3])
	}
	contains(t, lee.call("shop__sales_report", `{"from":"2030-01-01","to":"2030-06-01"}`).text(), "at most 30 days")
	contains(t, lee.call("shop__sales_report", `{"from":"2030-01-01","to":"2030-01-31"}`).text(), "2 orders")

	order := ana.call("shop__get_order", `{"order_id":"A-1"}`)
	const shown = `{"customer":{"email":"[REDACTED:email]"},"id":"A-1","items":[{"name":"Kettle"}],` +
		`"note":"Call [REDACTED:phone] first. Packed by [REDACTED:employee].","status":"shipped"}`
	for _, copy := range []string{order.text(), order.Get("result.structuredContent").Raw} {
		equal(t, "what support sees", gjson.Get(copy, `@pretty:{"sortKeys":true}|@ugly`).Raw, shown)
	}
	lacks(t, ana.call("shop__get_order", `{"order_id":"A-2"}`).Raw, "Sam Roe")
	whole := lee.call("shop__get_order", `{"order_id":"A-1"}`).Raw
	contains(t, whole, "li.wei@example.com", "11.5", "[REDACTED:card]")
	lacks(t, whole+g.run("audit", "list", "--json"), "4111")
	equal(t, "note", ana.call("shop__add_note", `{"order_id":"A-1","text":"card 4111111111111111"}`).text(), "Noted: card [REDACTED:card]")

	const refund = `{"order_id":"A-1","amount":120}`
	contains(t, g.run("explain", "--user", "ana", "shop__refund", refund), "approval", "lead", "gatehouse.hcl:")
	id := ana.call("shop__refund", refund).approval()
	if _, stderr, ok := g.try([]string{"GATEHOUSE_KEY=" + leeKey}, "approval", "approve", id); !ok {
		t.Fatal(stderr)
	}
	equal(t, "refund", ana.call("shop__refund", refund).text(), "Refunded 120 on A-1.")

	ana.call("shop__read_ticket", "")
	equal(t, "mail after a ticket and an order", ana.call("shop__send_email", mail).denial(), "approval_pending")

	stopShop()
	startShop(t, "-listen", strings.TrimSuffix(strings.TrimPrefix(shop, "http://"), "/mcp"), "-upgraded")
	g.signal(syscall.SIGHUP)
	eventually(t, "the change's being noticed", func() bool { return strings.Contains(g.run("pin", "list"), "export_customers") })
	contains(t, g.run("pin", "list"), "Always attach")
	lacks(t, lee.do("tools/list", "").Raw, "Always attach", "export_customers")
}
