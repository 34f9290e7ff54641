-- A worker's side of a job: how it starts and ends. Follows jobs.lua.

-- Small jobs go first, but only this many in a row ahead of the one that has waited longest.
local MOST_PASSES = 8

local function holds(id, claim)
  return is_open(id) and field(id, 'claim') == claim
end

-- Fails a job whose worker was lost, if it has no attempts left. Returns whether it did.
local function fail_if_spent(id, most_attempts, lost)
  local is_spent = tonumber(field(id, 'attempts') or 0) >= tonumber(most_attempts)
  if is_spent then conclude(id, FAILED, lost) end
  return is_spent
end

-- Returns the job that has waited longest, once this one and enough others have passed it.
local function overdue_after(id, pool)
  local oldest, passes = redis.call('ZRANGE', key('queued:' .. pool), 0, 0)[1], key('passes:' .. pool)
  local is_passing = oldest and oldest ~= id
  if is_passing and redis.call('INCR', passes) < MOST_PASSES then return '' end
  redis.call('DEL', passes)
  return is_passing and oldest or ''
end

-- Gives the job to the claim. Returns nothing if it has ended, or is now another's to run.
function ops.start(id, claim, lock_key, worker, pool, device, most_attempts, lost)
  local overdue = ''
  if not holds(id, claim) then  -- If it does, the reply to an earlier call was lost.
    if not is_open(id) or field(id, 'pool') ~= pool then return nil end
    if redis.call('GET', string.format(lock_key, pool, id)) ~= claim then return nil end
    if fail_if_spent(id, most_attempts, lost) then return nil end
    overdue = overdue_after(id, pool)
    leave_queue(id)
    if string.sub(field(id, 'pools') or '', 1, 3) ~= 'gpu' then device = 'cpu' end
    redis.call('HINCRBY', job(id), 'attempts', 1)
    redis.call('HSET', job(id), 'state', RUNNING, 'claim', claim, 'worker', worker,
               'device', device, 'started', now)
    redis.call('SADD', key('running'), id)
    emit(id)
  end
  local input = key('input:' .. id)
  return {shown(id), field(id, 'header'), field(id, 'job_ms'), overdue,
          redis.call('LLEN', input), redis.call('LINDEX', input, 0)}
end

function ops.report(id, claim, progress)
  if not holds(id, claim) then return 0 end
  if progress ~= '' and field(id, 'state') == RUNNING then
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
