# Joins the page, its style, its scripts and Chart.js into one string literal for study_report.cpp.
find_file(TPGR_CHART_JS chart.min.js PATHS /usr/share/javascript/chart.js REQUIRED
          DOC "Chart.js 3, which the HTML report embeds")

function(read_asset variable)
  set(joined "")
  foreach(path IN LISTS ARGN)
    file(READ ${path} text)
    string(APPEND joined "${text}")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  endforeach()
  set(${variable} "${joined}" PARENT_SCOPE)
endfunction()

read_asset(CHART_JS ${TPGR_CHART_JS})
read_asset(STYLE page.css)
read_asset(SCRIPT elements.js charts.js tables.js tree.js page.js)
read_asset(PAGE page.html)
string(CONFIGURE "${PAGE}" PAGE @ONLY)
file(CONFIGURE OUTPUT report_page.inc CONTENT "R\"page(@PAGE@)page\"\n" @ONLY)
target_include_directories(tpgr_experiment PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
