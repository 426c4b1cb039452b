"""The plugin's tests that need neither a second device nor arrays in the host's memory."""

# ruff: noqa: F401
import pytest
import test_executables
from test_buffers import (
    test_an_open_layout_is_row_major_and_tiles_are_refused,
    test_any_strides_go_in,
    test_arrays_move_between_platforms,
    test_each_element_type_goes_in_through_a_program_and_out,
    test_memory_kinds,
    test_threads_share_arrays_and_programs,
)
from test_donated_buffers import *  # noqa: F403
from test_executables import (
    test_a_polymorphic_export_is_compiled_once,
    test_a_polymorphic_export_under_jit_soon_needs_no_new_kernel,
    test_a_ref_is_updated_in_its_memory,
    test_cost_and_memory_analysis,
    test_pliant_jit_gives_arrays_on_the_default_platform,
    test_pmap_and_shard_map_over_one_device,
    test_programs_without_arguments_results_or_elements,
    test_random_bits_are_those_of_cpu,
    test_serialisation_keeps_layouts_memory_kinds_and_donation,
)
from test_interrupts import test_the_first_call_of_a_compiled_function_and_a_donated_array
from test_plugin_calls import (
    test_a_compiled_function_keeps_its_callback,
    test_an_exception_in_a_callback_reaches_the_caller,
    test_gradients_through_lapack_and_fft_agree_with_cpu,
    test_prints_keep_their_order_between_calls,
)
from test_plugin_pallas import *  # noqa: F403


@pytest.mark.slow
@pytest.mark.parametrize("name", ["attention", "recurrence", "gradient"])
def test_later_shapes_generate_no_kernel(name):
    check = test_executables.test_after_the_third_shape_nine_in_ten_generate_no_kernel
    check(getattr(test_executables, name))
