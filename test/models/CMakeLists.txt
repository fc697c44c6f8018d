foreach(model link ending)
  add_test(NAME Model.HoldsAndItsFlawsAreCaught/${model}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check ${CMAKE_CURRENT_SOURCE_DIR}/${model}.pml)
  set_tests_properties(Model.HoldsAndItsFlawsAreCaught/${model} PROPERTIES TIMEOUT 600 COST 10)
endforeach()
