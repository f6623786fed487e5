-- wrk's requests. Arguments: the kind of load, a number that no earlier run used, and the load's size.
-- There is no response callback, which would cost as much as the upstream: the driver counts calls there.

local make, salt, size
local serial = 0

local function next_hex(digits)
  serial = serial + 1
  return string.format("%0" .. (digits - 8) .. "x%08x", salt, serial)
end

local function call(id, method, params)
  return '{"jsonrpc":"2.0","id":' .. id .. ',"method":"' .. method .. '","params":[' .. params .. "]}"
end

local function post(body)
  return "POST / HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\nContent-Length: "
    .. #body .. "\r\n\r\n" .. body
end

local function balance(id)
  return call(id, "eth_getBalance", '"0x' .. next_hex(40) .. '","latest"')
end

local loads = {}

function loads.reads()
  return post(balance(1))
end

function loads.cached()
  serial = serial + 1
  return post(call(1, "eth_getBalance", string.format('"0x%040x","0x100"', serial % size)))
end

local function batch_of(make_call)
  local calls = {}
  for id = 1, size do
    calls[id] = make_call(id)
  end
  return "[" .. table.concat(calls, ",") .. "]"
end

-- Writing a batch costs more than relaying it, so 256 take turns: far more than are ever in flight.
local batches, turn = {}, 0

function loads.batches()
  turn = turn % 256 + 1
  batches[turn] = batches[turn] or post(batch_of(balance))
  return batches[turn]
end

function loads.traces()
  return post(call(1, "debug_traceTransaction", '"0x' .. next_hex(64) .. '",{"bytes":' .. size .. "}"))
end

local TOKEN = '"address":"0x' .. string.rep("42", 20) .. '","topics":["0x' .. string.rep("dd", 32) .. '"]'

function loads.logs()
  serial = serial + 1
  return post(call(1, "eth_getLogs", string.format('{%s,"fromBlock":"0x%x"}', TOKEN, serial)))
end

local function polled_hash(step)
  return string.format('"0x%032x%032x"', salt, math.floor(step / 100))
end

-- Of each 20 calls of a dApp. Receipts are polled ten times each, and are for transactions that were sent elsewhere.
local MIX = {
  { 6, "eth_call", function() return '{"to":"0x' .. next_hex(40) .. '","data":"0x70a08231"},"latest"' end },
  { 3, "eth_getBalance", function() return '"0x' .. next_hex(40) .. '","latest"' end },
  { 3, "eth_blockNumber", function() return "" end },
  { 2, "eth_getBlockByNumber", function() return '"latest",false' end },
  { 2, "eth_getTransactionReceipt", polled_hash },
  { 2, "eth_getLogs", function() return "{" .. TOKEN .. ',"fromBlock":"latest"}' end },
  { 1, "eth_getTransactionCount", function() return '"0x' .. next_hex(40) .. '","latest"' end },
  { 1, "eth_gasPrice", function() return "" end },
}
local step = 0

function loads.mix()
  step = step + 1
  local place = step % 20
  for _, kind in ipairs(MIX) do
    place = place - kind[1]
    if place < 0 then
      return post(call(1, kind[2], kind[3](step)))
    end
  end
end

-- Any well-formed signature belongs to some sender, so one signature makes a new sender's transfer of each amount.
local UNSIGNED = "0x02f8730180843b9aca008502540be40082520894" .. string.rep("42", 20) .. "8801"
local SIGNATURE = "80a079be667ef9dcbbac55a06295ce870b07029bfcdb2dce28d959f2815b16f81798a0" .. string.rep("11", 32)

local function send(id)
  return call(id, "eth_sendRawTransaction", '"' .. UNSIGNED .. next_hex(14) .. "80c0" .. SIGNATURE .. '"')
end

function loads.sends()
  return post(send(1))
end

function loads.flood()
  return post(batch_of(send))
end

-- The hashes that stored.py gives its records.
function loads.lookups()
  local hash = string.format("%08x%056x", math.random(size) * 2654435761 % 2 ^ 32, 0)
  return "GET /transactions/0x" .. hash .. " HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n"
end

function init(args)
  make, salt, size = loads[args[1]], tonumber(args[2]), tonumber(args[3])
  if args[1] == "flood" then
    -- A second between requests on average, as Retry-After asks.
    delay = function() return math.random(2000) end
  end
end

function request()
  return make()
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format(
    '{"seconds":%f,"replies":%d,"bytes":%.0f,"refused":%d,"broken":%d,"p50":%d,"p99":%d,"slowest":%d}',
    summary.duration / 1e6, summary.requests, summary.bytes, errors.status,
    errors.connect + errors.read + errors.write + errors.timeout,
    latency:percentile(50), latency:percentile(99), latency.max
  ))
end
