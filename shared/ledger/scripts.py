"""The ledger's state machine, in Lua so that each step is atomic.

    open <-> approval        `version` rises with every step that an outcome could depend on, and fences a writer
      \\        /             who decided on an older one.
        final

KEYS are the task's hash, then its shard's deadlines and outbox. Every script is safe to run twice.
"""

from agent_reach.shared.ledger.entry import FIELDS
from agent_reach.shared.state.store import Script

_READ = (*FIELDS, "trace", "fixed", "reported")

# The hash is read once and written once, by `save`: a call into Redis costs more than all the Lua around it.
_PRELUDE = f"""
local task, deadlines, outbox = KEYS[1], KEYS[2], KEYS[3]
local id, now, step, channels, retention = ARGV[1], tonumber(ARGV[2]), ARGV[3], ARGV[4], tonumber(ARGV[5])
local held = redis.call('HMGET', task, {", ".join(f"'{field}'" for field in _READ)})
local place = {{{", ".join(f"{field} = {number}" for number, field in enumerate(_READ, 1))}}}
local changes, kept_s = {{}}, nil
local function get(field) return held[place[field]] or '' end
local function set(field, value, ...)
  held[place[field]] = value
  changes[#changes + 1] = field
  changes[#changes + 1] = value
  if ... then set(...) end
end
local function keep(key, seconds)
  if redis.call('TTL', key) < seconds then redis.call('EXPIRE', key, seconds) end
end
local function save()
  if #changes > 0 then redis.call('HSET', task, unpack(changes)) end
  if kept_s then keep(task, kept_s) end
  changes, kept_s = {{}}, nil
end
local function answer(verdict)
  save()
  local fields = {{verdict}}
  for i = 1, {len(FIELDS)} do fields[i + 1] = held[i] or '' end
  return fields
end
local function trace() set('trace', get('trace') .. step) end
local function advance() set('version', tostring(get('version') + 1)); trace() end
local function due(deadline)
  if deadline == get('deadline') then return end
  kept_s = math.ceil(math.max(tonumber(deadline) - now, 0)) + retention
  set('deadline', deadline)
  redis.call('ZADD', deadlines, deadline, id)
  keep(deadlines, kept_s)
end
local function watch(watcher)
  local watchers = get('watchers')
  if watcher ~= '' and not string.find(watchers, ' ' .. watcher .. ' ', 1, true) then
    set('watchers', watchers .. ' ' .. watcher .. ' ')
  end
end
local function signal(outcome)
  save() -- first: Redis may refuse to publish, and does not undo what the script has done by then
  for replica in string.gmatch(get('watchers'), ' r/(%w+) ') do
    redis.call('PUBLISH', channels .. replica, id .. ' ' .. outcome)
  end
end
local function owe_notice(outcome)
  set('outcome', outcome)
  redis.call('ZADD', outbox, ARGV[2], id)
  keep(outbox, retention)
  signal(outcome)
end
local function expired() return now >= tonumber(get('deadline')) end
local state = get('state')
"""


def _script(body: str) -> Script:
    return Script(_PRELUDE + body)


ADMIT = _script("""
local principal, fingerprint, admitted_at, deadline, budget, watcher, caller, fixed, payload = unpack(ARGV, 6)
local same = get('payload') == payload
if get('payload') == '' then same = get('fingerprint') == payload or get('fingerprint') == fingerprint end
if state == '' then
  set('state', 'open', 'principal', principal, 'fingerprint', fingerprint, 'admitted_at', admitted_at,
      'budget_tokens', budget, 'version', '0', 'caller', caller, 'fixed', fixed, 'payload', payload, 'trace', step)
  due(deadline)
elseif get('principal') ~= principal or not same then
  return answer('conflict')
end
if state ~= 'final' then watch(watcher) end
return answer('ok')
""")

WATCH = _script("""
if (state == 'open' or state == 'approval') and get('principal') == ARGV[7] then watch(ARGV[6]) end
return answer('ok')
""")

ALIAS = _script("""
if state == 'open' and get('version') == '0' then
  set('state', 'alias', 'alias', ARGV[6])
  redis.call('ZREM', deadlines, id)
end
return answer('ok')
""")

ROUTE = _script("""
if state == 'open' and get('call') == '' and not expired() then
  set('call', ARGV[6], 'access', ARGV[8])
  due(ARGV[7])
  advance()
end
return answer('ok')
""")

HOLD = _script("""
if state == 'open' and get('approved') == '' and get('holder') == '' and not expired() then
  set('state', 'approval')
  due(ARGV[6])
  advance()
  owe_notice(ARGV[7])
end
return answer('ok')
""")

APPROVE = _script("""
if state == 'approval' and not expired() then
  set('state', 'open', 'approved', ARGV[7], 'outcome', '')
  due(ARGV[6])
  advance()
end
return answer('ok')
""")

BEGIN = _script("""
local holder, dead_holder, intent = unpack(ARGV, 6)
if state ~= 'open' or expired() then return {'closed', 0, '0', ''} end
local current = get('holder')
local verdict = 'ok'
if current ~= holder then
  if current ~= '' and current ~= dead_holder then verdict = 'held'
  elseif get('intent') == '1' then verdict = 'spent'
  else
    set('holder', holder, 'intent', intent, 'called', '1')
    advance()
  end
end
save()
return {verdict, get('version'), get('deadline'), current}
""")

NOTE = _script("""
if state == 'open' and not string.find(get('trace'), step, 1, true) then trace() end
save()
return {'ok', ''}
""")

ADOPT = _script("""
local child, version, most = ARGV[6] .. ' ', ARGV[7], tonumber(ARGV[8])
local children = get('children')
if state ~= 'open' or get('version') ~= version then return answer('closed') end
if not string.find(' ' .. children, ' ' .. child, 1, true) then
  if select(2, string.gsub(children, ' ', '')) >= most then return answer('full') end
  set('children', children .. child)
  trace()
end
return answer('ok')
""")

REPORT = _script("""
local version, number, lines, deadline = unpack(ARGV, 6)
local fresh = tonumber(number) > (tonumber(get('reported')) or 0)
if state == 'open' and get('version') == version and fresh and not expired() then
  local progress = get('progress') .. lines
  if #progress > 16384 then progress = string.sub(progress, string.find(progress, '\\n', -12288, true) + 1) end
  set('reported', number, 'progress', progress)
  if get('fixed') ~= '1' and tonumber(deadline) > tonumber(get('deadline')) then due(deadline) end
  id = 'progress/' .. id
  signal('')
end
return answer('ok')
""")

SETTLE = _script("""
local version, outcome, letter, uncalled, interrupt = unpack(ARGV, 6)
if state == 'final' then return answer('lost') end
if (state ~= 'open' and state ~= 'approval') or get('version') ~= version then return answer('stale') end
if uncalled == '1' then set('called', '') end
set('state', 'final', 'letter', letter)
set('call', '')
redis.call('ZREM', deadlines, id)
kept_s = retention
trace()
if interrupt == '1' and get('holder') ~= '' then watch('r/' .. string.match(get('holder'), '^%w+')) end
owe_notice(outcome)
return answer('ok')
""")

# A notice for `needs_approval` must not clear the mark of a final outcome that was recorded meanwhile.
ANNOUNCED = Script("""
local version, state, letter = unpack(redis.call('HMGET', KEYS[1], 'version', 'state', 'letter'))
if not state or (version == ARGV[2] and state == ARGV[3]) then
  redis.call('ZREM', KEYS[3], ARGV[1])
  if letter ~= '' then redis.call('HDEL', KEYS[1], 'letter') end
end
return 1
""")

CLAIM_NOTICES = Script("""
local ids = redis.call('ZRANGEBYSCORE', KEYS[1], '-inf', ARGV[1], 'LIMIT', 0, 100)
for _, id in ipairs(ids) do redis.call('ZADD', KEYS[1], ARGV[2], id) end
return ids
""")

CLAIM_KEY = Script("""
local holder = redis.call('GET', KEYS[1])
if holder and holder ~= ARGV[2] then return holder end
redis.call('SET', KEYS[1], ARGV[1], 'EX', ARGV[3])
return ARGV[1]
""")
