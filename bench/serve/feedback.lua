-- Sends each line of a file as feedback. A response without "changed": true counts as a failure.
require("report")

local bodies = {}
local sent = 0
unexpected_count = 0

function init(args)
  wrk.headers["Content-Type"] = "application/json"
  for line in io.lines(args[1]) do table.insert(bodies, line) end
end

function request()
  sent = sent % #bodies + 1
  return wrk.format("POST", "/v1/feedback", nil, bodies[sent])
end

function response(status, _, body)
  if status ~= 200 or not body:find('"changed":%s*true') then unexpected_count = unexpected_count + 1 end
end
