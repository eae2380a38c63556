-- Scripts that change a state start with this, so that the change and its events are one write.
-- An id is Redis's time to the microsecond, which puts all clusters' streams into one order.
local function emit(stream, entries)
    if #entries == 0 then return end
    local time = redis.call('TIME')
    local ms, within = time[1] * 1000 + math.floor(time[2] / 1000), time[2] % 1000 * 1000
    local newest = redis.call('XREVRANGE', stream, '+', '-', 'COUNT', 1)[1]
    local previous = newest and newest[1] or '0-0'
    local last_ms, last_within = string.match(previous, '(%d+)-(%d+)')
    last_ms, last_within = tonumber(last_ms), tonumber(last_within)
    if last_ms > ms or (last_ms == ms and last_within >= within) then
        ms, within = last_ms, last_within + 1
    end
    for n, fields in ipairs(entries) do
        local id = string.format('%.0f-%.0f', ms, within + n - 1)
        redis.call('XADD', stream, 'MAXLEN', '~', KEPT, id, 'previous', previous, unpack(fields))
        previous = id
    end
end
