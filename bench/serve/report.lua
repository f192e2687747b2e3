-- Prints a run's totals as one line of JSON. A script counts unexpected responses in `unexpected_count`.
local threads = {}

function setup(thread)
  table.insert(threads, thread)
end

function done(summary)
  local failures = 0
  for _, count in pairs(summary.errors) do failures = failures + count end
  for _, thread in ipairs(threads) do failures = failures + (thread:get("unexpected_count") or 0) end
  print(string.format('{"requests": %d, "seconds": %f, "failures": %d}', summary.requests, summary.duration / 1e6, failures))
end
