package main

import "testing"

func TestVerifyAcceptsOnlyTheRightReply(t *testing.T) {
	for reply, want := range map[string]bool{
		`{"jsonrpc":"2.0","id":12,"result":{"content":[{"type":"text","text":"a\u00e9"}]}}`:                true,
		"event: message\ndata: " + `{"result":{"content":[{"text":"aé"}],"isError":false},"id":12}`:        true,
		`{"jsonrpc":"2.0","id":123,"result":{"content":[{"type":"text","text":"a\u00e9"}]}}`:               false,
		`{"jsonrpc":"2.0","id":12,"result":{"content":[{"type":"text","text":"a"}]}}`:                      false,
		`{"jsonrpc":"2.0","id":12,"result":{"content":[{"type":"text","text":"a\u00e9"}],"isError":true}}`: false,
		`{"jsonrpc":"2.0","id":12,"error":{"data":{"text":"a\u00e9"}}}`:                                    false,
		``: false,
	} {
		if err := verify([]byte(reply), []byte("12"), []byte(`"a\u00e9"`)); (err == nil) != want {
			t.Errorf("%s: got %v", reply, err)
		}
	}
}
