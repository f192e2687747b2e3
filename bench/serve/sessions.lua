-- Top-10 requests, round-robin over `live` sessions. Each session is replaced after `pages` requests.
-- Arguments: a session id prefix, live, pages, and optionally an output file for the responses.
require("report")

local prefix, live, pages
local sent = 0

function init(args)
  prefix, live, pages = args[1], tonumber(args[2]), tonumber(args[3])
  wrk.headers["Content-Type"] = "application/json"
  if args[4] then
    local file = assert(io.open(args[4], "w"))
    function response(_, _, body)
      file:write(body, "\n")
      file:flush()
    end
  end
end

function request()
  local session = math.floor(sent / (live * pages)) * live + sent % live
  sent = sent + 1
  return wrk.format("POST", "/v1/recommend", nil, string.format('{"session":"%s-%d","k":10}', prefix, session))
end
