package search

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gatehouse/internal/mcp"
)

func TestTokenize(t *testing.T) {
	for text, want := range map[string]string{
		"files__read_text_file":      "file read text file",
		"getHTTPServer":              "get http server gethttpserv",
		"GitHub URLs":                "git hub github url",
		"s3 pdf2doc 2024":            "s3 pdf doc pdf2doc 2024",
		"Running, searches!":         "run search",
		"Café ＣＡＦＥ cafe\u0301":       "cafe cafe cafe",
		"Straße ΟΔΌΣ":                "strass οδοσ",
		"soft\u00ADware":             "softwar",
		"查天气":                        "查 查天 天 天气 气",
		"用API查，询":                    "用 api 查 询",
		"ﾃﾞｰﾀ":                       "デ デー ー ータ タ",
		"날씨":                         "날 날씨 씨",
		"हिंदी":                      "हिंदी",
		"a\xffb \"*: 🎉":              "a b",
		strings.Repeat("x", 100_000): "",
	} {
		if got := strings.Join(Tokenize(text), " "); got != want {
			t.Errorf("%.40q gives %q, want %q", text, got, want)
		}
	}
}

func TestToolDocument(t *testing.T) {
	got := ToolDocument("shop__find", mcp.AsObject(mcp.Raw(`{"name":"find","description":"Finds orders","annotations":{"title":"Find"},
		"inputSchema":{"type":"object","properties":{"description":{"type":"string"},
		"lines":{"items":{"anyOf":[{"properties":{"sku":{"description":"Stock unit"}}}]}}}}}`)))
	if want := (Document{"shop__find", "Find", "Finds orders", "description\nlines\nsku\nStock unit\n"}); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestSearch(t *testing.T) {
	index := NewIndex([]Document{
		0: {Name: "fs__read_file_list", Body: "Read file after file: read a file, then read a file"},
		1: {Name: "fs__read_file", Body: "Returns contents"},
		2: {Name: "hub__create", Body: "Creates a GitHub repository"},
		3: {Name: "sky__now", Body: "查询城市的天气预报"},
		4: {Name: "talk__coach", Body: "Could you help me with this? I can do that for you"},
		5: {Name: "x__a", Extra: "invoice"},
		6: {Name: "x__b", Body: "invoice"},
		7: {Name: "y__c", Body: "twin"},
		8: {Name: "y__d", Body: "twin"},
		9: {Name: "Y__D"},
	})
	for query, want := range map[string][]int{
		"fs__read_file":                    {1, 0},
		" `READ_FILE` ":                    {1, 0},
		"Y__D":                             {9, 8},
		"github":                           {2},
		"repo":                             {2},
		"明天天气":                             {3},
		"could you help me create a repo?": {2, 4},
		"invoices":                         {6, 5},
		"twin":                             {7, 8},
		"zebra":                            nil,
		"":                                 nil,
		strings.Repeat("zebra ", 1<<20):    nil,
	} {
		var got []int
		for _, hit := range index.Search(query, 2) {
			got = append(got, hit.Doc)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%.40q finds %v, want %v", query, got, want)
		}
	}
	if NewIndex(nil).Search("a", 5) != nil || index.Search("twin", 0) != nil {
		t.Error("no documents or no limit gave hits")
	}
}

func TestALimitOnlyCutsTheRanking(t *testing.T) {
	docs, sentence := catalog(500)
	index := NewIndex(docs)
	for limit := 1; limit < 40; limit++ {
		query := sentence(5)
		all := index.Search(query, math.MaxInt)
		if got := index.Search(query, limit); !slices.Equal(got, all[:min(limit, len(all))]) {
			t.Fatalf("the first %d for %q differ", limit, query)
		}
	}
}

// catalog makes up tools whose words are as unevenly used as real ones.
func catalog(n int) (docs []Document, sentence func(words int) string) {
	random := rand.New(rand.NewPCG(1, 2))
	zipf := rand.NewZipf(random, 1.1, 2, 20_000)
	sentence = func(words int) string {
		var text []byte
		for range words {
			for id := zipf.Uint64() + 1000; id > 0; id /= 26 {
				text = append(text, 'a'+byte(id%26))
			}
			text = append(text, ' ')
		}
		return string(text)
	}
	for i := range n {
		name := fmt.Sprintf("server%d__%s", i/50, strings.Join(strings.Fields(sentence(3)), "_"))
		docs = append(docs, Document{Name: name, Body: sentence(40), Extra: sentence(40)})
	}
	return docs, sentence
}

func BenchmarkNewIndex(b *testing.B) {
	docs, _ := catalog(10_000)
	for b.Loop() {
		NewIndex(docs)
	}
}

func BenchmarkSearch(b *testing.B) {
	docs, sentence := catalog(10_000)
	index := NewIndex(docs)
	for _, words := range []int{12, 100_000} {
		query := sentence(words)
		b.Run(fmt.Sprint(words, " words"), func(b *testing.B) {
			for b.Loop() {
				index.Search(query, 10)
			}
		})
	}
}
