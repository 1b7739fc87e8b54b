set(MODULE_PYTHON_SCRIPTS
  LinkedSSM.py
  LinkedSSMLib/__init__.py
  LinkedSSMLib/exchanging.py
  LinkedSSMLib/fusing.py
  LinkedSSMLib/landmarks.py
  LinkedSSMLib/layout.py
  LinkedSSMLib/logic.py
  LinkedSSMLib/nudging.py
  LinkedSSMLib/scrolling.py
  LinkedSSMLib/steps.py
  LinkedSSMLib/widget.py
  )

set(MODULE_PYTHON_RESOURCES
  Resources/Icons/LinkedSSM.png
  Resources/UI/LinkedSSM.ui
  )

slicerMacroBuildScriptedModule(
  NAME LinkedSSM
  SCRIPTS ${MODULE_PYTHON_SCRIPTS}
  RESOURCES ${MODULE_PYTHON_RESOURCES}
  WITH_GENERIC_TESTS
  )
