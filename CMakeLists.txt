cmake_minimum_required(VERSION 3.16.3...3.28.0 FATAL_ERROR)

project(ShapeContour)

set(EXTENSION_CATEGORY "Radiotherapy")
set(EXTENSION_CONTRIBUTORS "The ShapeContour project")
set(EXTENSION_DESCRIPTION "Prostate, rectum and bladder contours for radiotherapy from statistical shape models, on daily CT, on MRI, and through MRI-CT fusion. Research software, not a medical device.")
# The catalogue needs these three as web addresses. Until the project has one, they are paths within it.
set(EXTENSION_HOMEPAGE "README.md")
set(EXTENSION_ICONURL "Resources/ShapeContour.png")
set(EXTENSION_SCREENSHOTURLS "Resources/Screenshots/daily-review.jpg")
set(EXTENSION_DEPENDS "NA")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(shapecontour)
add_subdirectory(DistMatchSeg)
add_subdirectory(LinkedSSM)

if(BUILD_TESTING)
  slicer_add_python_test(SCRIPT Testing/application/inside/run.py TESTNAME_PREFIX ShapeContour_panels_)
endif()

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
