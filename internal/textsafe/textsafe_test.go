package textsafe

import "testing"

func TestControlCharactersAreSpeltOut(t *testing.T) {
	const text = "é\x1b[2J\u009b\u202e\r\n\tend"
	if got, want := Line(text), `é\x1b[2J\u009b\u202e\r\n\tend`; got != want {
		t.Errorf("Line: got %q, want %q", got, want)
	}
	if got, want := Block(text), `é\x1b[2J\u009b\u202e\r`+"\n\tend"; got != want {
		t.Errorf("Block: got %q, want %q", got, want)
	}
}
