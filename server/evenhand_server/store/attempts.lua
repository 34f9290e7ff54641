-- A worker's side of a job: which it takes, its lease, and how it ends. Follows jobs.lua.

local function holds(id, claim)
  return is_open(id) and field(id, 'claim') == claim
end

local function start_running(id)
  redis.call('HSET', job(id), 'state', RUNNING)
  leave_queue(id)
  redis.call('SADD', key('running'), id)
  emit(id)
end

-- Renews the lease if the claim still holds the job. A requeued job that nobody took runs again.
local function renew(id, claim)
  if not holds(id, claim) then return false end
  if field(id, 'state') == QUEUED then start_running(id) end
  local lease = tonumber(field(id, 'lease_ms'))
  if field(id, 'lease_ends') - now < 0.75 * lease then  -- Each write costs a sync to disk.
    redis.call('HSET', job(id), 'lease_ends', now + lease)
  end
  return true
end

-- Puts the jobs of silent workers back in the queue, or fails those with no attempts left.
local function reclaim(most_attempts, lost)
  for _, id in ipairs(redis.call('SMEMBERS', key('running'))) do
    if tonumber(field(id, 'lease_ends') or 0) < now then
      redis.call('SREM', key('running'), id)
      redis.call('HDEL', job(id), 'progress')
      local is_spent = tonumber(field(id, 'attempts')) >= tonumber(most_attempts)
      if is_spent then conclude(id, FAILED, lost) else join_queue(id) end
    end
  end
end

local function next_job()
  local oldest = redis.call('ZRANGE', key('queued'), 0, 0)[1]
  local smallest = redis.call('ZRANGE', key('by-size'), 0, 0)[1]
  if not oldest then return nil end
  local may_pass = smallest ~= oldest and redis.call('ZSCORE', key('by-size'), oldest)
  if may_pass and redis.call('INCR', key('passed-over')) <= MOST_PASSES then return smallest end
  redis.call('DEL', key('passed-over'))
  return oldest
end

-- Assigns a job to the claim. If none is waiting, returns the cursor to listen from.
function ops.take(claim, worker, lease_ms, most_attempts, lost)
  reclaim(most_attempts, lost)
  local id
  for _, running in ipairs(redis.call('SMEMBERS', key('running'))) do
    -- An earlier call's reply was lost. That is no progress, so the lease is not renewed.
    if holds(running, claim) then id = running end
  end
  if not id then
    id = next_job()
    if not id then return {'idle', redis.call('GET', key('last-event')) or '0-0'} end
    redis.call('HINCRBY', job(id), 'attempts', 1)
    redis.call('HSET', job(id), 'claim', claim, 'worker', worker, 'started', now,
               'lease_ms', lease_ms, 'lease_ends', now + lease_ms)
    start_running(id)
  end
  local input = key('input:' .. id)
  return {'taken', shown(id), field(id, 'header'), field(id, 'job_ms'),
          redis.call('LLEN', input), redis.call('LINDEX', input, 0)}
end

function ops.report(id, claim, progress)
  if not renew(id, claim) then return 0 end
  if progress ~= '' then
    redis.call('HSET', job(id), 'progress', progress)
    emit(id)
  end
  return 1
end

-- A placeholder for a chunk of a result. No real chunk is one byte long.
local GAP = '?'

-- Makes `count` placeholders, which the worker overwrites directly because that is far faster.
-- Only a script may write to a full Redis, so then the worker passes the chunk and its index here.
function ops.stage_result(id, claim, count, staging_ms, index, chunk)
  local staging = key('staged:' .. claim)
  renew(id, claim)
  for _ = redis.call('LLEN', staging) + 1, tonumber(count) do redis.call('RPUSH', staging, GAP) end
  if chunk then redis.call('LSET', staging, index, chunk) end
  redis.call('PEXPIRE', staging, staging_ms)
end

-- `staged` chunks wait under the claim; any further arguments are the last chunks.
function ops.succeed(id, claim, staged, summary, in_event, ...)
  local staging, result = key('staged:' .. claim), key('result:' .. id)
  if not is_open(id) then
    redis.call('UNLINK', staging)
    return 'ended'
  end
  if redis.call('LLEN', staging) ~= tonumber(staged) then return 'lost' end
  if redis.call('LPOS', staging, GAP) then return 'lost' end
  if staged ~= '0' then redis.call('RENAME', staging, result) end
  redis.call('LPUSH', result, summary)
  if select('#', ...) > 0 then redis.call('RPUSH', result, ...) end
  redis.call('PEXPIRE', result, field(id, 'result_ms'))
  conclude(id, SUCCEEDED, nil, in_event == '1' and summary or nil)
  return 'ok'
end

function ops.fail(id, claim, failure)
  redis.call('UNLINK', key('staged:' .. claim))
  if not holds(id, claim) then return 0 end
  conclude(id, FAILED, failure)
  return 1
end
