-- Who is alive, and what has had its time. Follows attempts.lua, and ends the script.

function ops.heartbeat(name, worker)
  redis.call('HSET', key('workers'), name, worker)
  redis.call('ZADD', key('workers-seen'), now, name)
  redis.call('SET', key('takes-jobs:' .. name), 1, 'PX', 10 * SILENCE_MS)
end

function ops.retire(name)
  redis.call('HDEL', key('workers'), name)
  redis.call('ZREM', key('workers-seen'), name)
  redis.call('UNLINK', key('takes-jobs:' .. name))
end

function ops.workers()
  local names = redis.call('ZRANGEBYSCORE', key('workers-seen'), now - SILENCE_MS, '+inf')
  return #names > 0 and redis.call('HMGET', key('workers'), unpack(names)) or {}
end

local function due(name, before)
  return redis.call('ZRANGEBYSCORE', key(name), '-inf', before, 'LIMIT', 0, 2000)
end

-- Clears out what has had its time. Returns the jobs to offer to the first release's workers,
-- those that waited too long, and a census.
function ops.sweep(queue_ms, failure, event_ms, most_events, most_attempts, lost)
  reclaim(most_attempts, lost)
  first_waiting('by-size')
  for _, id in ipairs(due('uploads', now)) do release(id) end
  for _, name in ipairs(due('workers-seen', now - SILENCE_MS)) do ops.retire(name) end
  for _, id in ipairs(due('expiry', now)) do
    redis.call('ZREM', key('expiry'), id)
    redis.call('ZREM', key('jobs'), id)
  end
  local expired = due('queued', now - queue_ms)
  for _, id in ipairs(expired) do
    if is_open(id) then conclude(id, FAILED, failure) else leave_queue(id) end
  end
  redis.call('XTRIM', key('events'), 'MINID', math.max(0, now - event_ms))
  redis.call('XTRIM', key('events'), 'MAXLEN', most_events)
  local oldest = redis.call('ZRANGE', key('queued'), 0, 0, 'WITHSCORES')[2]
  local unsent = has_first_release_worker() and due('unsent', now) or {}
  return {unsent, expired, redis.call('ZCARD', key('queued')),
          oldest and now - oldest or 0, redis.call('SCARD', key('running')),
          redis.call('ZCARD', key('workers-seen')),
          tonumber(redis.call('HGET', key('held'), 'total') or 0)}
end

return ops[operation](unpack(ARGV, 3))
