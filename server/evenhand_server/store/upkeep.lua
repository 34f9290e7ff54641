-- Worker heartbeats, and expiry. Follows attempts.lua, and ends the script.

function ops.heartbeat(name, worker)
  redis.call('HSET', key('workers'), name, worker)
  redis.call('ZADD', key('workers-seen'), now, name)
end

function ops.retire(name)
  redis.call('HDEL', key('workers'), name)
  redis.call('ZREM', key('workers-seen'), name)
end

function ops.workers()
  local names = redis.call('ZRANGEBYSCORE', key('workers-seen'), now - SILENCE_MS, '+inf')
  return #names > 0 and redis.call('HMGET', key('workers'), unpack(names)) or {}
end

local function due(name, before)
  return redis.call('ZRANGEBYSCORE', key(name), '-inf', before, 'LIMIT', 0, 2000)
end

-- Deletes what has expired. Returns the jobs that waited too long, and the figures for the metrics.
function ops.sweep(queue_ms, failure, event_ms, most_events, most_attempts, lost)
  reclaim(most_attempts, lost)
  for _, id in ipairs(due('uploads', now)) do release(id) end
  for _, name in ipairs(due('workers-seen', now - SILENCE_MS)) do ops.retire(name) end
  for _, id in ipairs(due('expiry', now)) do
    redis.call('ZREM', key('expiry'), id)
    redis.call('ZREM', key('jobs'), id)
  end
  local expired = due('queued', now - queue_ms)
  for _, id in ipairs(expired) do conclude(id, FAILED, failure) end
  redis.call('XTRIM', key('events'), 'MINID', math.max(0, now - event_ms))
  redis.call('XTRIM', key('events'), 'MAXLEN', most_events)
  local oldest = redis.call('ZRANGE', key('queued'), 0, 0, 'WITHSCORES')[2]
  return {expired, redis.call('ZCARD', key('queued')),
          oldest and now - oldest or 0, redis.call('SCARD', key('running')),
          redis.call('ZCARD', key('workers-seen')),
          tonumber(redis.call('HGET', key('held'), 'total') or 0)}
end

return ops[operation](unpack(ARGV, 3))
