from explorer.gui.launch import main

main()
