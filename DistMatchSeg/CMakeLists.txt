set(MODULE_PYTHON_SCRIPTS
  DistMatchSeg.py
  DistMatchSegLib/__init__.py
  DistMatchSegLib/course.py
  DistMatchSegLib/logic.py
  DistMatchSegLib/planning.py
  DistMatchSegLib/rules.py
  DistMatchSegLib/steps.py
  DistMatchSegLib/widget.py
  )

set(MODULE_PYTHON_RESOURCES
  Resources/Icons/DistMatchSeg.png
  Resources/UI/Course.ui
  Resources/UI/DistMatchSeg.ui
  )

slicerMacroBuildScriptedModule(
  NAME DistMatchSeg
  SCRIPTS ${MODULE_PYTHON_SCRIPTS}
  RESOURCES ${MODULE_PYTHON_RESOURCES}
  WITH_GENERIC_TESTS
  )
