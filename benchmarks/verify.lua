-- wrk posts the first argument, and counts the replies that are not exactly the second.
local threads = {}
wrong = 0

function setup(thread)
  table.insert(threads, thread)
end

function init(args)
  wrk.method, wrk.body, expected = "POST", args[1], args[2]
end

function response(status, _, body)
  if status ~= 200 or body ~= expected then
    wrong = wrong + 1
  end
end

function done(summary)
  local failed = summary.errors.connect + summary.errors.read + summary.errors.write + summary.errors.timeout
  for _, thread in ipairs(threads) do
    failed = failed + thread:get("wrong")
  end
  print(string.format("%d %d %d", summary.requests, summary.duration, failed))
end
