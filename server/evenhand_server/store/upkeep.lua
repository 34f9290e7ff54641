-- Worker heartbeats, expiry, and keeping BullMQ in step. Follows attempts.lua, and ends the script.

-- How many waiting jobs of each pool one sweep looks at.
local WINDOW = 250

function ops.heartbeat(name, pool, worker)
  redis.call('HSET', key('workers'), name, worker)
  redis.call('ZADD', key('workers:' .. pool), now, name)
end

function ops.retire(name, pool)
  redis.call('HDEL', key('workers'), name)
  redis.call('ZREM', key('workers:' .. pool), name)
end

local function due(name, before)
  return redis.call('ZRANGEBYSCORE', key(name), '-inf', before, 'LIMIT', 0, 2000)
end

-- Moves the jobs that version 0.1 left waiting. Those it left running have no lock, so move later.
function ops.adopt()
  for _, id in ipairs(redis.call('ZRANGE', key('queued'), 0, -1)) do
    join_queue(id, redis.call('ZSCORE', key('queued'), id))
  end
  for _, name in ipairs(due('workers-seen', '+inf')) do redis.call('HDEL', key('workers'), name) end
  redis.call('DEL', key('queued'), key('by-size'), key('passed-over'), key('unsent'), key('workers-seen'))
end

-- Returns the tickets to add and to remove, so that each waiting job is in its best pool's queue.
-- Each `turn` looks at the next window of jobs. Jobs that have waited too long fail.
local function route(turn, ticket_key, lock_key, queue_ms, too_late, most_attempts, lost)
  local add, remove, expired = {}, {}, {}
  for _, id in ipairs(redis.call('SMEMBERS', key('running'))) do
    local pool = field(id, 'pool') or 'cpu'
    if redis.call('EXISTS', string.format(lock_key, pool, id)) == 0 then  -- BullMQ's has run out.
      if not fail_if_spent(id, most_attempts, lost) then join_queue(id, now) end
      if not is_open(id) or field(id, 'pool') ~= pool then table.insert(remove, {pool, id}) end
    end
  end
  for _, pool in ipairs(POOLS) do
    for _, id in ipairs(due('queued:' .. pool, now - queue_ms)) do
      conclude(id, FAILED, too_late)
      table.insert(remove, {pool, id})
      table.insert(expired, id)
    end
    local queued = key('queued:' .. pool)
    local first = WINDOW * (turn % (1 + math.floor(redis.call('ZCARD', queued) / WINDOW)))
    for _, id in ipairs(redis.call('ZRANGE', queued, first, first + WINDOW - 1)) do
      local best, is_served = best_pool(id)
      if best ~= pool then table.insert(remove, {pool, id}) end
      if best ~= pool or not (is_served or field(id, 'unserved')) then
        join_queue(id, redis.call('ZSCORE', queued, id))
      elseif is_served then
        redis.call('HDEL', job(id), 'unserved')
      end
      if redis.call('EXISTS', string.format(ticket_key, best, id)) == 0 then
        table.insert(add, {best, id, tonumber(field(id, 'size') or 0)})
      end
    end
  end
  return add, remove, expired
end

-- Deletes what has expired. Returns what `route` does, the bytes held, and each pool's figures.
function ops.sweep(event_ms, most_events, ...)
  local add, remove, expired = route(...)
  for _, id in ipairs(due('uploads', now)) do release(id) end
  for _, id in ipairs(due('expiry', now)) do
    redis.call('ZREM', key('expiry'), id)
    redis.call('ZREM', key('jobs'), id)
  end
  redis.call('XTRIM', key('events'), 'MINID', math.max(0, now - event_ms))
  redis.call('XTRIM', key('events'), 'MAXLEN', most_events)
  local figures = {}
  for _, pool in ipairs(POOLS) do
    for _, name in ipairs(due('workers:' .. pool, now - SILENCE_MS)) do ops.retire(name, pool) end
    local oldest, running = redis.call('ZRANGE', key('queued:' .. pool), 0, 0, 'WITHSCORES')[2], 0
    for _, id in ipairs(redis.call('SMEMBERS', key('running'))) do
      if field(id, 'pool') == pool then running = running + 1 end
    end
    table.insert(figures, {pool, redis.call('ZCARD', key('queued:' .. pool)), oldest and now - oldest or 0,
                           running, redis.call('ZCARD', key('workers:' .. pool))})
  end
  return {add, remove, expired, tonumber(redis.call('HGET', key('held'), 'total') or 0), figures}
end

return ops[operation](unpack(ARGV, 3))
