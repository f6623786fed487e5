package main

// A client's side of tests/e2e/clients/stage.rs.

import (
	"bufio"
	"fmt"
	"log"
	"os"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
)

// given is the program's one argument, as JSON.
var given struct {
	HTTP, WS, Reason             string
	Key, Code, InitCode          hexutil.Bytes
	Recipient, Emitter, Reverter common.Address
}

var stdin = bufio.NewReader(os.Stdin)

// step names what comes next, and waits while the test kills a provider.
func step(name string) {
	fmt.Println("step", name)
	must(stdin.ReadString('\n'))
}

// watch listens before and after a step. Each block has the next Ping, so none may be missing or repeated.
func watch(name string, next func() types.Log, head func() uint64) {
	last := next()
	step(name)
	for end := head() + 3; last.BlockNumber < end; {
		event := next()
		expect(ping(event) == ping(last)+1, "Ping %d came after Ping %d", ping(event), ping(last))
		last = event
	}
}

func ping(event types.Log) uint64 {
	return event.Topics[1].Big().Uint64()
}

func expect(holds bool, format string, values ...any) {
	if !holds {
		log.Panicf(format, values...)
	}
}

func check(err error) {
	expect(err == nil, "%v", err)
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
