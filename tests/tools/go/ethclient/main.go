// Command ethclient takes go-ethereum's client through the steps of the client tests.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"math/big"
	"os"
	"time"

	"github.com/ethereum/go-ethereum"
	"github.com/ethereum/go-ethereum/accounts/abi"
	"github.com/ethereum/go-ethereum/accounts/abi/bind/v2"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/ethclient"
	"github.com/ethereum/go-ethereum/params"
	"github.com/ethereum/go-ethereum/rpc"
)

var ctx = context.Background()

func main() {
	check(json.Unmarshal([]byte(os.Args[1]), &given))
	client := must(ethclient.Dial(given.HTTP))

	step("read")
	account := bind.NewKeyedTransactor(must(crypto.ToECDSA(given.Key)), must(client.ChainID(ctx)))
	balance := must(client.BalanceAt(ctx, account.From, nil))
	expect(balance.String() == "10000000000000000000000", "the balance is %v", balance)

	step("batch")
	var parent, child types.Header
	batch := []rpc.BatchElem{
		{Method: "eth_getBlockByNumber", Args: []any{hexutil.Uint64(1), false}, Result: &parent},
		{Method: "eth_getBlockByNumber", Args: []any{hexutil.Uint64(2), false}, Result: &child},
	}
	check(client.Client().BatchCallContext(ctx, batch))
	for _, call := range batch {
		check(call.Error)
	}
	expect(child.ParentHash == parent.Hash(), "block 2 does not follow block 1")

	step("deploy")
	_, deployment, err := bind.DeployContract(account, given.InitCode, client, nil)
	check(err)
	address := must(bind.WaitDeployed(ctx, client, deployment.Hash()))
	code := must(client.CodeAt(ctx, address, nil))
	expect(bytes.Equal(code, given.Code), "the code is %x", code)

	step("send and wait")
	nonce := must(client.PendingNonceAt(ctx, account.From))
	waitForSuccess(client, pay(client, account, nonce, 1, 5))

	step("speed up")
	slow := pay(client, account, must(client.PendingNonceAt(ctx, account.From)), 10, 5)
	found, pending, err := client.TransactionByHash(ctx, slow)
	check(err)
	expect(pending, "the slow payment is not pending")
	fast := pay(client, account, found.Nonce(), 10, 10)
	step("mine")
	waitForSuccess(client, fast)

	step("decode a revert")
	_, err = client.CallContract(ctx, ethereum.CallMsg{To: &given.Reverter}, nil)
	data, reverted := ethclient.RevertErrorData(err)
	expect(reverted, "the call did not revert: %v", err)
	reason := must(abi.UnpackRevert(data))
	expect(reason == given.Reason, "the reason is %q", reason)

	head := func() uint64 { return must(client.BlockNumber(ctx)) }
	pings := ethereum.FilterQuery{Addresses: []common.Address{given.Emitter}}
	watch("watch over HTTP", polled(client, pings), head)
	watch("watch over WebSocket", pushed(must(ethclient.Dial(given.WS)), pings), head)
}

// pay sends the recipient some wei, with a fee cap and a tip of so many gwei.
func pay(client *ethclient.Client, account *bind.TransactOpts, nonce uint64, wei, gwei int64) common.Hash {
	fee := big.NewInt(gwei * params.GWei)
	payment := must(account.Signer(account.From, types.NewTx(&types.DynamicFeeTx{
		Nonce:     nonce,
		To:        &given.Recipient,
		Value:     big.NewInt(wei),
		Gas:       params.TxGas,
		GasFeeCap: fee,
		GasTipCap: fee,
	})))
	check(client.SendTransaction(ctx, payment))
	return payment.Hash()
}

func waitForSuccess(client *ethclient.Client, hash common.Hash) {
	receipt := must(bind.WaitMined(ctx, client, hash))
	expect(receipt.Status == types.ReceiptStatusSuccessful, "%v reverted", hash)
}

// polled gives the next log at each call. ethclient has no filters, so it asks for the logs of each new range of blocks.
func polled(client *ethclient.Client, query ethereum.FilterQuery) func() types.Log {
	seen := must(client.BlockNumber(ctx))
	var events []types.Log
	return func() types.Log {
		for len(events) == 0 {
			time.Sleep(100 * time.Millisecond)
			if head := must(client.BlockNumber(ctx)); head > seen {
				query.FromBlock, query.ToBlock = new(big.Int).SetUint64(seen+1), new(big.Int).SetUint64(head)
				events, seen = must(client.FilterLogs(ctx, query)), head
			}
		}
		event := events[0]
		events = events[1:]
		return event
	}
}

// pushed gives the next log of a subscription at each call.
func pushed(client *ethclient.Client, query ethereum.FilterQuery) func() types.Log {
	events := make(chan types.Log)
	subscription := must(client.SubscribeFilterLogs(ctx, query, events))
	return func() types.Log {
		select {
		case event := <-events:
			return event
		case err := <-subscription.Err():
			panic(err)
		}
	}
}
