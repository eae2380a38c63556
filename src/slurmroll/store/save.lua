-- Writes one record if nobody else has since it was read, and keeps every index in step with it.
local update, log, active, queue, urgent, parked, finished, updates, sequence, events, wake,
    owner, paused, forgotten = unpack(KEYS)
local change = cjson.decode(ARGV[1])
local id = change.id
local ids = change.ids -- not among KEYS, for which a cluster's own user would need every right

local version, was = unpack(redis.call('HMGET', update, 'version', 'place'))
if tonumber(version or 0) ~= change.version then return 'changed' end
if change.owner and (redis.call('GET', owner) or change.owner) ~= change.owner then
    return 'not_owner'
end
local running = redis.call('GET', active)
if change.place == 'active' and running and running ~= id then return 'busy' end

if not version then
    redis.call('HSETNX', ids, id, change.cluster)
    if redis.call('HGET', ids, id) ~= change.cluster then return 'taken' end
    -- A cluster's own user may not free ids, so that is left to the next submitter who may.
    for _ = 1, 100 do
        local old = redis.call('LINDEX', forgotten, 0)
        if not old then break end
        local is_free = old ~= id and not redis.call('ZSCORE', updates, old)
        if is_free and redis.call('HGET', ids, old) == change.cluster then
            if redis.pcall('HDEL', ids, old) ~= 1 then break end
        end
        redis.call('LPOP', forgotten)
    end
    -- In microseconds, which gives the updates of all clusters one order.
    local time = redis.call('TIME')
    local newest = redis.call('ZRANGE', updates, -1, -1, 'WITHSCORES')[2] or 0
    local arrival = math.max(time[1] * 1000000 + time[2], newest + 1)
    redis.call('ZADD', updates, string.format('%.0f', arrival), id)
end
redis.call('HSET', update, 'version', change.version + 1, 'place', change.place, unpack(ARGV, 2))

if was ~= change.place then
    if was == 'queued' then
        redis.call('ZREM', queue, id)
        redis.call('ZREM', urgent, id)
    elseif was == 'active' then
        redis.call('DEL', active)
    elseif was == 'parked' then
        redis.call('SREM', parked, id)
    elseif was == 'finished' then
        redis.call('LREM', finished, -1, id)
    end
    if change.place == 'queued' then
        local position = redis.call('INCR', sequence)
        redis.call('ZADD', queue, position, id)
        if change.urgent then redis.call('ZADD', urgent, position, id) end
    elseif change.place == 'active' then
        redis.call('SET', active, id)
    elseif change.place == 'parked' then
        redis.call('SADD', parked, id)
    else
        redis.call('RPUSH', finished, id)
    end
end

if change.pause then
    if redis.call('SET', paused, change.pause, 'NX') then
        table.insert(change.events, change.pause_event)
    end
elseif change.lift_automatic_pause then
    local pause = redis.call('GET', paused)
    if pause and cjson.decode(pause).automatic then
        redis.call('DEL', paused)
        table.insert(change.events, change.pause_event)
    end
end
if #change.log > 0 then
    redis.call('RPUSH', log, unpack(change.log))
    redis.call('LTRIM', log, -1000, -1)
end
emit(events, change.events)
if change.wake and redis.call('LLEN', wake) == 0 then redis.call('RPUSH', wake, '') end
return 'saved'
